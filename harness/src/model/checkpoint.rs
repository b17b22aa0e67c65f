//! Builds a Llama- or Phi-3-family safetensors checkpoint as an f32 GenAI folder, a tensor at a time.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use super::config::{self, field};
use super::onnx::{self, Builder, DataFile, Element, Graph, Tensor, ValueInfo};
use crate::cache;
use crate::files::{self, MIB};

/// Raised whenever the same checkpoint would give other files.
const BUILDER: u32 = 1;

pub struct Checkpoint {
    folder: PathBuf,
    json: Value,
    layers: usize,
    heads: usize,
    kv_heads: usize,
    head_size: usize,
    context: usize,
    vocab_size: usize,
}

impl Checkpoint {
    /// Reads only config.json.
    pub fn open(folder: &Path) -> Result<Self> {
        let json: Value = files::read_json(&folder.join(config::TRANSFORMERS), 16 * MIB)?;
        let family = json["model_type"].as_str().unwrap_or("unknown");
        ensure!(
            ["llama", "mistral", "qwen2", "phi3"].contains(&family),
            "a `{family}` checkpoint cannot be built by epdiff; export it to ONNX or GGUF first"
        );
        ensure!(
            json.get("quantization_config").is_none() && json["hidden_act"] == "silu",
            "only unquantised checkpoints with SiLU can be built by epdiff; export it first"
        );
        let count = |pointer| {
            field::<usize>(&json, &[pointer])?
                .filter(|count| (1..=1 << 24).contains(count))
                .with_context(|| format!("config.json has no usable `{}`", &pointer[1..]))
        };
        let heads = count("/num_attention_heads")?;
        let mut checkpoint = Self {
            folder: folder.into(),
            layers: count("/num_hidden_layers")?,
            heads,
            kv_heads: count("/num_key_value_heads").unwrap_or(heads),
            head_size: count("/head_dim").or(count("/hidden_size").map(|hidden| hidden / heads))?,
            context: count("/max_position_embeddings")?,
            vocab_size: count("/vocab_size")?,
            json,
        };
        checkpoint.context = checkpoint.rotary()?.context;
        Ok(checkpoint)
    }

    /// The graph in the cache, built if it is not there.
    pub fn build(&self) -> Result<PathBuf> {
        let shards: Vec<PathBuf> = files::walk(&self.folder, |_| true)?
            .into_iter()
            .filter(|path| {
                path.parent() == Some(&self.folder) && path.extension().is_some_and(|end| end == "safetensors")
            })
            .collect();
        let stamps = (shards.iter().cloned().chain(self.companions()))
            .map(|file| Ok((fs::canonicalize(&file)?, file.metadata()?.len(), file.metadata()?.modified()?)))
            .collect::<Result<Vec<_>>>()?;
        let built = cache::section("built")?
            .join(&files::sha256(format!("{BUILDER} {stamps:?} {}", self.json).as_bytes())[..16]);
        cache::keep(&built)?;
        if !built.exists() {
            cache::make_room(2 * stamps.iter().map(|(_, size, _)| size).sum::<u64>())?;
        }
        cache::fill_once(&built, |folder| {
            eprintln!("Building an f32 graph from the checkpoint");
            let maps = shards.iter().map(|shard| onnx::map(shard)).collect::<Result<Vec<_>>>()?;
            let read = |index: usize| {
                SafeTensors::deserialize(&maps[index])
                    .with_context(|| format!("{} is damaged or cut short", shards[index].display()))
            };
            let shards = (0..maps.len()).map(read).collect::<Result<Vec<_>>>()?;
            let mut names = std::collections::HashSet::new();
            let distinct = shards.iter().flat_map(SafeTensors::names).all(|name| names.insert(name.to_owned()));
            ensure!(distinct, "{} holds several checkpoints; give each a folder of its own", self.folder.display());
            let b = Builder::new(Graph { name: "checkpoint".into(), ..Graph::default() }, 17, "/model");
            let mut writer = Writer { c: self, b, shards, data: DataFile::create(folder, "model.onnx.data")? };
            writer.forward()?;
            writer.data.finish()?;
            onnx::write(writer.b.into_model(), &folder.join("model.onnx"))?;
            self.write_companions(folder)
        })?;
        Ok(built.join("model.onnx"))
    }

    fn companions(&self) -> impl Iterator<Item = PathBuf> {
        let files =
            ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"].map(|name| self.folder.join(name));
        files.into_iter().filter(|file| file.exists())
    }

    fn write_companions(&self, folder: &Path) -> Result<()> {
        for file in self.companions() {
            fs::copy(&file, folder.join(file.file_name().unwrap_or_default()))?;
        }
        let decoder = json!({"filename": "model.onnx", "head_size": self.head_size, "num_key_value_heads": self.kv_heads, "num_hidden_layers": self.layers});
        let model = json!({"type": self.json["model_type"], "vocab_size": self.vocab_size, "context_length": self.context, "decoder": decoder});
        files::write_json(
            &folder.join(config::GENAI),
            &json!({"model": model, "search": {"past_present_share_buffer": true}}),
        )
    }

    fn rotary(&self) -> Result<Rotary> {
        let number = |name: &str| {
            field::<f64>(
                &self.json,
                &[&format!("/rope_parameters/{name}"), &format!("/rope_scaling/{name}"), &format!("/{name}")],
            )
        };
        let needed = |name: &str| number(name)?.with_context(|| format!("config.json lacks `{name}`"));
        let pairs = (self.head_size as f64 * number("partial_rotary_factor")?.unwrap_or(1.0)) as usize / 2;
        let theta = number("rope_theta")?.unwrap_or(10000.0);
        let frequencies = (0..pairs).map(|pair| libm::pow(theta, -(pair as f64) / pairs as f64)).collect();
        let mut rotary = Rotary { frequencies, gain: 1.0, context: self.context };
        let kind: Option<String> =
            field(&self.json, &["/rope_parameters/rope_type", "/rope_scaling/rope_type", "/rope_scaling/type"])?;
        match kind.as_deref().unwrap_or("default") {
            "default" => {}
            "llama3" => {
                let (factor, low, high) = (needed("factor")?, needed("low_freq_factor")?, needed("high_freq_factor")?);
                let trained = needed("original_max_position_embeddings")?;
                for frequency in &mut rotary.frequencies {
                    let kept = ((trained * *frequency / std::f64::consts::TAU - low) / (high - low)).clamp(0.0, 1.0);
                    *frequency *= kept + (1.0 - kept) / factor;
                }
            }
            // Built up to its switch only, where the short frequencies hold.
            "longrope" | "su" => {
                let trained = needed("original_max_position_embeddings")?;
                let factors: Vec<f64> =
                    field(&self.json, &["/rope_parameters/short_factor", "/rope_scaling/short_factor"])?
                        .context("config.json lacks `short_factor`")?;
                rotary.frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
                let stretch = needed("max_position_embeddings")? / trained;
                (rotary.gain, rotary.context) =
                    ((1.0 + libm::log(stretch.max(1.0)) / libm::log(trained)).sqrt(), trained as usize);
            }
            other => bail!("`{other}` rotary positions cannot be built by epdiff; export the model first"),
        }
        Ok(rotary)
    }
}

struct Rotary {
    frequencies: Vec<f64>,
    gain: f64,
    context: usize,
}

struct Writer<'a> {
    c: &'a Checkpoint,
    b: Builder,
    shards: Vec<SafeTensors<'a>>,
    data: DataFile,
}

impl Writer<'_> {
    fn forward(&mut self) -> Result<()> {
        let c = self.c;
        self.b.declare_tokens();
        let [last_positions, total_length, _] = self.b.lengths_from_mask();
        let rotary = c.rotary()?;
        let [cos, sin] = [libm::cos, libm::sin].map(|wave| {
            // In f32, as transformers takes them.
            let angles = (0..c.context).flat_map(|position| {
                rotary.frequencies.iter().map(move |frequency| f64::from(position as f32 * *frequency as f32))
            });
            let table: Vec<f32> = angles.map(|angle| (wave(angle) * rotary.gain) as f32).collect();
            self.store(Tensor::floats(Element::F32, &[c.context, rotary.frequencies.len()], &table))
        });
        let (cos, sin) = (cos?, sin?);
        let epsilon = field::<f32>(&c.json, &["/rms_norm_eps"])?.unwrap_or(1e-6);
        let window = field::<i64>(&c.json, &["/sliding_window"])?
            .filter(|_| c.json["use_sliding_window"] != false)
            .unwrap_or(-1);

        let table = self.weight("model.embed_tokens.weight", false)?;
        let mut residual = self.b.op("Gather", &[&table, "input_ids"]);
        let gain = self.weight("model.layers.0.input_layernorm.weight", false)?;
        let mut hidden = self
            .b
            .node("SimplifiedLayerNormalization", &[&residual, &gain])
            .set("epsilon", epsilon)
            .set("axis", -1)
            .out();
        let mut add_and_normalize = |writer: &mut Self, update: &str, norm: &str| -> Result<String> {
            let gain = writer.weight(&format!("{norm}.weight"), false)?;
            let node = writer
                .b
                .node("SkipSimplifiedLayerNormalization", &[&residual, update, &gain])
                .microsoft()
                .set("epsilon", epsilon);
            residual = node.also_return_sum();
            Ok(node.out())
        };
        for index in 0..c.layers {
            let layer = format!("model.layers.{index}");
            self.b.scope = format!("/model/layers.{index}");
            let [q, k, v] = match self.find(&format!("{layer}.self_attn.qkv_proj.weight")) {
                Some(_) => {
                    [self.product(&hidden, &format!("{layer}.self_attn.qkv_proj"))?, String::new(), String::new()]
                }
                None => {
                    let [q, k, v] =
                        ["q", "k", "v"].map(|part| self.product(&hidden, &format!("{layer}.self_attn.{part}_proj")));
                    [q?, k?, v?]
                }
            };
            let [past, present] = self.b.declare_cache(index, Element::F32, c.kv_heads, c.head_size);
            let node = self
                .b
                .node(
                    "GroupQueryAttention",
                    &[&q, &k, &v, &past[0], &past[1], &last_positions, &total_length, &cos, &sin],
                )
                .microsoft();
            node.output.extend(present);
            let attended = node
                .set("num_heads", c.heads)
                .set("kv_num_heads", c.kv_heads)
                .set("do_rotary", true)
                .set("local_window_size", window)
                .out();
            let attended = self.product(&attended, &format!("{layer}.self_attn.o_proj"))?;
            hidden = add_and_normalize(self, &attended, &format!("{layer}.post_attention_layernorm"))?;
            let fed = self.feed_forward(&hidden, &layer)?;
            let next = if index + 1 < c.layers {
                format!("model.layers.{}.input_layernorm", index + 1)
            } else {
                "model.norm".into()
            };
            hidden = add_and_normalize(self, &fed, &next)?;
        }
        self.b.scope = "/lm_head".into();
        self.product(&hidden, if self.find("lm_head.weight").is_some() { "lm_head" } else { "model.embed_tokens" })?;
        self.b.name_last("logits");
        self.b.graph.output.insert(
            0,
            ValueInfo::new("logits", Element::F32, &["batch_size", "sequence_length", &c.vocab_size.to_string()]),
        );
        Ok(())
    }

    fn feed_forward(&mut self, hidden: &str, layer: &str) -> Result<String> {
        let [gate, up] =
            match self.find(&format!("{layer}.mlp.gate_up_proj.weight")).map(|both| both.shape[0] as i64 / 2) {
                Some(half) => {
                    let both = self.product(hidden, &format!("{layer}.mlp.gate_up_proj"))?;
                    [0, half].map(|start| self.b.slice(&both, -1, start, start + half))
                }
                None => [
                    self.product(hidden, &format!("{layer}.mlp.gate_proj"))?,
                    self.product(hidden, &format!("{layer}.mlp.up_proj"))?,
                ],
            };
        let activated = self.b.gated_silu(&gate, &up);
        self.product(&activated, &format!("{layer}.mlp.down_proj"))
    }

    fn product(&mut self, input: &str, name: &str) -> Result<String> {
        let weights = self.weight(&format!("{name}.weight"), true)?;
        let product = self.b.op("MatMul", &[input, &weights]);
        if self.find(&format!("{name}.bias")).is_none() {
            return Ok(product);
        }
        let bias = self.weight(&format!("{name}.bias"), false)?;
        Ok(self.b.op("Add", &[&product, &bias]))
    }

    fn find(&self, name: &str) -> Option<Tensor<'_>> {
        let view = self.shards.iter().find_map(|shard| shard.tensor(name).ok())?;
        let element = [(Dtype::F32, Element::F32), (Dtype::F16, Element::F16), (Dtype::BF16, Element::Bf16)]
            .into_iter()
            .find(|(dtype, _)| *dtype == view.dtype())?
            .1;
        Some(Tensor { element, shape: view.shape().into(), bytes: view.data().into() })
    }

    fn weight(&mut self, name: &str, transposed: bool) -> Result<String> {
        let stored = self.find(name).with_context(|| format!("the checkpoint has no floats called `{name}`"))?;
        let values = stored.to_f32(0..stored.count())?;
        let tensor = match stored.shape[..] {
            [rows, columns] if transposed => {
                let matrix = ndarray::ArrayView2::from_shape((rows, columns), &values)?;
                Tensor::floats(Element::F32, &[columns, rows], &matrix.t().iter().copied().collect::<Vec<_>>())
            }
            _ => Tensor::floats(Element::F32, &stored.shape, &values),
        };
        self.store(tensor)
    }

    fn store(&mut self, tensor: Tensor) -> Result<String> {
        let name = self.b.weight("weight", tensor);
        self.data.take(self.b.graph.initializer.last_mut().context("a weight was just added")?)?;
        Ok(name)
    }
}
