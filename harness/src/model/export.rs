//! A user's ONNX model: a GenAI folder, an Optimum or transformers.js export, or a bare graph. It is only ever read.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

use super::config::{self, Config};
use super::forms::Forms;
use super::onnx::{self, Element, ModelProto};
use super::{Identity, Layout, Role, rewrite};
use crate::files;
use crate::terms::*;

/// For a graph that nothing gives a context for.
const ASSUMED_CONTEXT: usize = 512;

pub struct Export {
    /// Where its config and tokenizer are.
    pub folder: PathBuf,
    pub layout: Layout,
    /// The settings that describe the model as it is. `block_size` is 0 unless it has MatMulNBits.
    pub settings: Settings,
    /// Whether any product may quantise its activations.
    pub quantized: bool,
    pub size: u64,
    pub weight_count: usize,
    pub(super) config: Config,
    pub(super) forms: Forms,
    hashes: OnceLock<Result<Identity, String>>,
}

impl Export {
    pub fn open(graph: &Path) -> Result<Self> {
        Self::open_with_graph(graph).map(|(export, _)| export)
    }

    pub(super) fn open_with_graph(graph: &Path) -> Result<(Self, ModelProto)> {
        let graph = std::path::absolute(graph)?;
        let beside = graph.parent().context("a file has a folder")?;
        // transformers.js keeps its graphs in `onnx/`, and the rest above that.
        let has_config =
            |folder: &Path| [config::GENAI, config::TRANSFORMERS].iter().any(|name| folder.join(name).exists());
        let folder = beside.parent().filter(|_| beside.ends_with("onnx") && !has_config(beside)).unwrap_or(beside);
        let config = Config::read(folder)?;
        let model = onnx::read(&graph)?;
        if let Some(node) = model.graph.all_nodes().find(|node| !node.is_whole()) {
            bail!("{} is damaged: its {} `{}` lacks an input or an output", graph.display(), node.op_type, node.name);
        }
        let layout = Layout::new(&config, &model, &graph)?;
        let weights = || model.graph.with_subgraphs().into_iter().flat_map(|graph| &graph.initializer);
        let count = |tensor: &onnx::TensorProto| {
            tensor.dims.iter().fold(1usize, |count, dim| count.saturating_mul(*dim as usize))
        };
        let export = Self {
            folder: folder.into(),
            settings: own_settings(&config, &model, &layout)?,
            quantized: rewrite::accuracy_level(&model).is_some(),
            size: weight_files(&layout).map(|file| Ok(std::fs::metadata(file)?.len())).sum::<Result<_>>()?,
            // Bytes of codes mostly hold two weights each.
            weight_count: weights()
                .map(|tensor| count(tensor).saturating_mul(1 + usize::from(tensor.dims.len() == 3)))
                .fold(0, usize::saturating_add),
            forms: Forms::rarest(&model.graph),
            hashes: OnceLock::new(),
            layout,
            config,
        };
        Ok((export, model))
    }

    /// The hash of each file that holds the graph or its weights, and the rewrites that change the numbers.
    pub fn identity(&self, settings: &Settings) -> Result<Identity> {
        let entry = |file: PathBuf| {
            let hash = files::sha256_of_file(&file).map_err(|error| format!("{error:#}"))?;
            Ok((file.file_name().unwrap_or_default().to_string_lossy().into(), hash))
        };
        let hashes = self.hashes.get_or_init(|| weight_files(&self.layout).map(entry).collect());
        let changed = settings.differences(&self.settings).filter(|setting| Self::RESHAPING.contains(&setting.name));
        let changed = changed.map(|setting| (setting.name.to_owned(), setting.get(settings).to_string()));
        Ok(hashes.clone().map_err(anyhow::Error::msg)?.into_iter().chain(changed).collect())
    }

    /// `s` with the export's `own` forms, as far as its rewrites leave them.
    pub(super) fn with_forms(&self, own: Forms, s: Settings) -> Settings {
        if s.block_size == self.settings.block_size { own } else { own.requantized() }.applied_to(s)
    }

    /// The settings of fixtures that a rewrite can apply to an export too.
    pub const RESHAPING: [&str; 2] = ["layers", "block_size"];

    pub fn check(&self, s: &Settings) -> Result<()> {
        let (own, layout) = (&self.settings, &self.layout);
        let narrowed = s.precision == Precision::F16 && own.precision == Precision::F32;
        let overflows =
            ["Pow", "DynamicQuantizeLinear"].iter().any(|operator| layout.operators.contains_key(*operator));
        ensure!(
            !(narrowed && overflows),
            "precision is f16, but this f32 graph has operators that f16 would break; export it in f16"
        );
        let always_int8 = layout.operators.contains_key("DynamicQuantizeLinear");
        ensure!(
            !always_int8 || s.accuracy_level == 4,
            "accuracy_level cannot be changed: the graph itself quantises its activations"
        );
        ensure!(
            s.block_size == own.block_size || s.block_size.is_power_of_two(),
            "block_size is {}, but must be a power of two",
            s.block_size
        );
        ensure!(s.layers <= own.layers, "layers is {}, but the model has {} with a cache", s.layers, own.layers);
        ensure!(own.fused || !s.fused, "fused is true, but the model has no fused form to keep");
        ensure!(
            s.padding != Padding::Left || layout.takes(Role::Positions),
            "padding on the left needs a model with `position_ids`"
        );
        ensure!(s.logits == Logits::None || layout.logits.is_some(), "logits must be none: the model has no head");
        ensure!(
            !layout.cache.is_empty() || s.decode == 0 && s.prefill_chunk.is_none() && s.invariant != Invariant::Chunked,
            "decode, prefill_chunk and `invariant: chunked` need a model with a cache"
        );
        Ok(())
    }
}

fn own_settings(config: &Config, model: &ModelProto, layout: &Layout) -> Result<Settings> {
    let Some(main) = model
        .graph
        .output
        .iter()
        .find(|output| Some(&output.name) == layout.logits.as_ref().or(layout.hidden.as_ref()))
    else {
        bail!("the graph returns neither `{}` nor `last_hidden_state`", config.name("logits"));
    };
    ensure!(
        main.rank().is_none_or(|rank| rank == 3),
        "`{}` has no row for each token, so this is not a language model or an encoder",
        main.name
    );
    // Some f16 exports take and return f32.
    let mut stored = model
        .graph
        .with_subgraphs()
        .into_iter()
        .flat_map(|graph| &graph.initializer)
        .map(|tensor| Element::from_repr(tensor.data_type));
    ensure!(!stored.clone().any(|element| element == Some(Element::Bf16)), "bf16 models are not supported");
    let narrow = stored.any(|element| element == Some(Element::F16));
    let table = model
        .graph
        .all_nodes()
        .filter(|node| node.op_type.starts_with("Gather"))
        .filter_map(|node| model.graph.weight(node.input.first()?)?.dims.first());
    let vocab_size =
        config.vocab_size.or(layout.logits.as_ref().and(main.dim(2))).or(table.max().map(|rows| *rows as usize));
    let logits = match main.dim(1) {
        _ if layout.logits.is_none() => Logits::None,
        Some(1) => Logits::Last,
        _ => Logits::All,
    };
    let (defaults, grouped) = (Settings::default(), layout.operators.contains_key("GroupQueryAttention"));
    let captured = grouped && config.shares_buffer && config.options.captures_graph;
    Ok(Settings {
        context: Settings::usable_context(
            config.context.unwrap_or(ASSUMED_CONTEXT).saturating_sub(config.reserved_positions),
        ),
        vocab_size: vocab_size
            .filter(|size| (2..=1 << 24).contains(size))
            .context("neither the graph nor a config beside it gives the vocabulary's size")?,
        layers: layout.cache.len() / 2,
        block_size: model
            .graph
            .all_nodes()
            .find(|node| node.op_type == "MatMulNBits")
            .and_then(|node| node.int("block_size"))
            .unwrap_or(0) as usize,
        precision: if narrow { Precision::F16 } else { Precision::F32 },
        accuracy_level: rewrite::accuracy_level(model).unwrap_or(0),
        fused: model.graph.all_nodes().any(rewrite::is_fused),
        embeddings: logits == Logits::None,
        logits,
        decode: if layout.cache.is_empty() { 0 } else { defaults.decode },
        attention: if grouped { Attention::Gqa } else { Attention::Plain },
        rotary: if grouped { Rotary::Inside } else { Rotary::Apart },
        cache: if captured { Cache::Shared } else { Cache::Auto },
        mask: if captured { Mask::Static } else { Mask::Growing },
        graph_capture: captured,
        optimization: config.options.optimization.unwrap_or(defaults.optimization),
        memory_pattern: config.options.memory_pattern.unwrap_or(defaults.memory_pattern),
        threads: config.options.threads,
        ..defaults
    })
}

fn weight_files(layout: &Layout) -> impl Iterator<Item = PathBuf> {
    std::iter::once(layout.graph.clone()).chain(layout.data_files.iter().map(|file| layout.graph.with_file_name(file)))
}
