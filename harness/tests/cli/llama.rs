//! llama.cpp's providers on conda-forge's builds.

use std::path::PathBuf;

use epdiff::model::gguf::write_fixture;
use epdiff::terms::{Family, Settings};
use serde_json::Value;

use crate::support::{Project, Ran};

fn trials(ran: &Ran) -> Vec<Value> {
    ran.json()["trials"].as_array().unwrap().clone()
}

fn message(trial: &Value) -> &str {
    trial["failure"]["message"].as_str().unwrap()
}

#[test]
fn an_old_build_loses_the_logits_when_embeddings_are_on() {
    let project = Project::with_catalog_case("embeddings-logits");
    let ran =
        project.run(&["-p", "llama-cpu@5649", "-p", "llama-cpu@9222", "--filter", "pooling=none,logits=all"]).exits(1);
    let expected = [
        "embeddings-logits::embeddings=false,pooling=none,logits=all::llama-cpu@5649 pass",
        "embeddings-logits::embeddings=true,pooling=none,logits=all::llama-cpu@5649 missing-output",
        "embeddings-logits::embeddings=false,pooling=none,logits=all::llama-cpu@9222 pass",
        "embeddings-logits::embeddings=true,pooling=none,logits=all::llama-cpu@9222 pass",
    ];
    assert_eq!(ran.outcomes(), expected);
}

#[test]
fn a_mean_past_the_micro_batch_is_wrong_and_a_call_past_the_batch_costs_only_its_trial() {
    let project = Project::recorded(
        "model: {fixture: llama}\nembeddings: true\nlogits: none\nbatch_tokens: 96\nmicro_batch_tokens: 32\n\
         matrix: {pooling: [mean, none], prompt_length: [97, 32, 33, 64]}",
    );
    let ran = project.run(&["-p", "llama-cpu", "--jobs", "1"]).exits(1);
    let outcomes = ["crash", "pass", "mismatch", "mismatch", "crash", "pass", "pass", "pass"];
    let names = ["mean", "none"].into_iter().flat_map(|pooling| {
        [97, 32, 33, 64].map(|length| format!("t::pooling={pooling},prompt_length={length}::llama-cpu"))
    });
    assert_eq!(
        ran.outcomes(),
        names.zip(outcomes).map(|(name, outcome)| format!("{name} {outcome}")).collect::<Vec<_>>()
    );
    assert!(message(&trials(&ran)[0]).contains("n_tokens_all <= cparams.n_batch"));
}

#[test]
fn the_cpu_passes_the_half_context_sweep_against_onnx_runtimes_snapshot() {
    let ran = Project::with_catalog_case("half-context").run(&["-p", "llama-cpu", "--jobs", "1"]).exits(0);
    for trial in trials(&ran) {
        let is_for_onnx = trial["settings"]["cache"] == "shared";
        assert_eq!(trial["status"], if is_for_onnx { "skipped" } else { "pass" }, "{}", trial["name"]);
    }
}

#[test]
fn vulkan_passes_across_half_the_context_with_every_product_on_the_device() {
    let project = Project::with_catalog_case("half-context");
    let lengths = [2047, 2048, 2049].map(|length| format!("--filter=prompt_length={length},prefill_chunk=none::"));
    let arguments = ["-p", "llama-vulkan", "--tier", "full", "--jobs", "1", &lengths[0], &lengths[1], &lengths[2]];
    let trials = trials(&project.run(&arguments).exits(0));
    assert_eq!(trials.len(), lengths.len());
    for trial in trials {
        assert_eq!(trial["status"], "pass");
        let placement = &trial["placement"];
        assert!(placement["provider"]["MUL_MAT"].as_u64() > Some(0), "{placement}");
        // llama.cpp always looks the tokens up on the CPU, which shows that the two are told apart.
        assert_eq!(placement["cpu"], serde_json::json!({"GET_ROWS": 1}));
    }
}

#[test]
fn a_quantised_cache_needs_flash_attention_and_says_so() {
    let project = Project::recorded("model: {fixture: llama}\nkv_type: q8_0\nmatrix: {flash_attention: [false, true]}");
    let trials = trials(&project.run(&["-p", "llama-cpu"]).exits(0));
    assert_eq!(trials[0]["reason"], "llama.cpp takes a quantised cache only with flash attention");
    assert_eq!(trials[1]["status"], "pass");
    assert_eq!(trials[1]["placement"]["provider"]["FLASH_ATTN_EXT"], 2);
}

#[test]
fn a_users_gguf_is_recorded_from_its_dequantised_weights_and_run() {
    let project = Project::new();
    let write_model = |seed| {
        let settings = Settings { accuracy_level: 4, seed, ..Settings::default() };
        write_fixture(Family::Llama, &settings, &project.path("cases/model.gguf")).unwrap();
    };
    write_model(0);
    let case = "model: {path: model.gguf}\nmatrix: {prompt_length: [9, 24]}\n\
                include: [{accuracy_level: 1, precision: f32, kv_type: f32, prefill_chunk: 5}]";
    project.write("cases/t.yaml", case).epdiff(&["record"]).exits(0);
    assert!(project.read("snapshots/t.json").contains("llama-cpu 9222"));

    let trials = trials(&project.run(&["-p", "llama-cpu@5649"]).exits(0));
    assert_eq!(trials.iter().map(|trial| &trial["class"]).collect::<Vec<_>>(), ["f16+int8", "f16+int8", "f32"]);
    for trial in &trials[..2] {
        // The simulated noise is of the size of the real one: neither absent nor wide enough to hide a fault.
        let load = trial["measurements"][0]["load"].as_f64().unwrap();
        assert!(trial["status"] == "pass" && load > 0.1, "{trial}");
    }
    assert!(trials[2]["status"] == "pass" && trials[2]["rules_out"].as_f64().unwrap() < 1e-4);

    write_model(1);
    assert!(project.run(&["-p", "llama-cpu"]).exits(2).stderr.contains("stale"));
}

#[test]
fn a_path_runs_if_it_is_llama_cpp_and_is_refused_if_not() {
    let project = Project::recorded("model: {fixture: llama}");
    let pinned = project.run(&["-p", "llama-cpu"]).exits(0).json();
    let library = |index: usize| PathBuf::from(pinned["providers"][0]["libraries"][index]["path"].as_str().unwrap());
    let run = |name: &str, path: PathBuf| project.run(&["-p", &format!("mine={name}@{}", path.display())]);
    let (llama, ggml) = (library(0), library(1));

    assert_eq!(run("llama-cpu", llama.parent().unwrap().into()).exits(0).outcomes(), ["t::default::mine pass"]);
    assert!(run("llama-cpu", ggml).exits(2).stderr.contains("is not llama.cpp of build 5649 or later"));
    assert!(run("llama-cuda", llama.clone()).exits(2).stderr.contains("lists no CUDA device 0"));
    assert!(run("llama-cpu:1", llama).exits(2).stderr.contains("lists no CPU device 1"));
}

#[test]
fn the_rounding_of_a_wide_heads_angles_is_no_alarm() {
    let project = Project::recorded(
        "{model: {fixture: llama}, seed: 890880657, prompt_seed: 890880657, prompt_length: 161, decode: 2, head_size: 128,
          hidden_size: 192, ffn_size: 128, vocab_size: 5000, block_size: 64, zero_points: packed}",
    );
    let ran = project.run(&["-p", "llama-cpu"]).exits(0);
    assert!(ran.json()["trials"][0]["rules_out"].as_f64().unwrap() < 1e-4);
}
