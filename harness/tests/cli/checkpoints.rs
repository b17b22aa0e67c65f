//! epdiff's own builder, on a fixture's weights under the names that transformers gives them.

use epdiff::model::fixture::{self, Quantized, Weights};
use epdiff::terms::{Family, Settings};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::support::{Project, Ran};

fn write_checkpoint(project: &Project, seed: usize) {
    let s = Settings { seed, ..fixture::defaults(Family::Llama) };
    let weights = Weights::generate(Family::Llama, &s);
    let matrix = |name: &str, m: &Quantized| (format!("{name}.weight"), vec![m.rows, m.columns], m.dense());
    let gain = |name: &str, gain: &Vec<f32>| (format!("{name}.weight"), vec![gain.len()], gain.clone());
    let mut tensors = vec![matrix("model.embed_tokens", &weights.embedding), matrix("lm_head", &weights.head.matrix)];
    let mut norm = &weights.first_norm;
    for (index, layer) in weights.layers.iter().enumerate() {
        let at = |name: &str| format!("model.layers.{index}.{name}");
        let attention = [("q", &layer.query), ("k", &layer.key), ("v", &layer.value), ("o", &layer.output)];
        tensors.extend(attention.map(|(name, linear)| matrix(&at(&format!("self_attn.{name}_proj")), &linear.matrix)));
        let mlp = [("gate", layer.gate.as_ref().unwrap()), ("up", &layer.up), ("down", &layer.down)];
        tensors.extend(mlp.map(|(name, linear)| matrix(&at(&format!("mlp.{name}_proj")), &linear.matrix)));
        tensors.push(gain(&at("input_layernorm"), &norm.gain));
        tensors.push(gain(&at("post_attention_layernorm"), &layer.attention_norm.gain));
        norm = &layer.ffn_norm;
    }
    tensors.push(gain("model.norm", &norm.gain));
    let views = tensors.iter().map(|(name, shape, values)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
    });
    project.write(&format!("{seed}/model.safetensors"), safetensors::serialize(views, None).unwrap());
    let config = json!({
        "model_type": "llama", "hidden_act": "silu", "rms_norm_eps": fixture::EPSILON, "hidden_size": s.hidden_size,
        "num_hidden_layers": s.layers, "num_attention_heads": s.heads, "num_key_value_heads": s.kv_heads,
        "max_position_embeddings": s.context, "vocab_size": s.vocab_size,
    });
    project.write(&format!("{seed}/config.json"), config.to_string());
}

#[test]
fn a_checkpoint_generates_what_its_fixture_does_and_no_model_in_use_is_dropped_for_room() {
    let project = Project::new();
    for seed in [1, 2] {
        write_checkpoint(&project, seed);
        project.write(&format!("cases/built-{seed}.yaml"), format!("model: {{path: ../{seed}}}\ndecode: 16"));
        project.write(
            &format!("cases/fixture-{seed}.yaml"),
            format!("model: {{fixture: llama}}\nseed: {seed}\ndecode: 16"),
        );
    }
    let mut record = project.command(&["record"]);
    Ran::of(record.env("EPDIFF_CACHE", project.cache_with_the_cpu()).env("EPDIFF_CACHE_LIMIT_GB", "0")).exits(0);
    let tokens = |case: String| {
        let snapshot: Value = serde_json::from_str(&project.read(&format!("snapshots/{case}.json"))).unwrap();
        snapshot["streams"][0]["continuations"][0]["tokens"].as_array().unwrap().clone()
    };
    for seed in [1, 2] {
        assert_eq!(tokens(format!("built-{seed}")), tokens(format!("fixture-{seed}")));
    }
}

#[test]
fn a_cut_checkpoint_is_refused() {
    let project = Project::new();
    write_checkpoint(&project, 0);
    let whole = std::fs::read(project.path("0/model.safetensors")).unwrap();
    project.write("0/model.safetensors", &whole[..whole.len() / 2]);
    assert!(project.epdiff(&["check", "0"]).exits(2).stderr.contains("is damaged or cut short"));
}
