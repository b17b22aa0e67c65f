//! A fixture as one of llama.cpp's architectures, with the very same weights as its ONNX form.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::Element;
use super::container::{self, Tensor, Value};
use super::matrix::{block_type, floats, matrix};
use crate::model::fixture::{EPSILON, Layer, Linear, Normalizer, Rope, Weights};
use crate::terms::*;

/// Why llama.cpp has no model that computes what these settings describe, if it has none.
pub fn fixture_gap(family: Family, settings: &Settings) -> Option<&'static str> {
    Plan::new(family, settings).err()
}

pub fn write_fixture(family: Family, settings: &Settings, path: &Path) -> Result<()> {
    let plan = Plan::new(family, settings).map_err(|reason| anyhow!(reason))?;
    let mut writer = Writer { plan, s: settings, tensors: Vec::new() };
    writer.model(&Weights::generate(family, settings));
    container::write(path, &metadata(plan.architecture, settings), &writer.tensors)
}

#[derive(Clone, Copy)]
struct Plan {
    /// llama.cpp has an architecture of each family's name.
    architecture: Family,
    products: Element,
    table: Element,
}

impl Plan {
    fn new(family: Family, s: &Settings) -> Result<Self, &'static str> {
        let float = if s.precision == Precision::F16 { Element::F16 } else { Element::F32 };
        let products = if s.accuracy_level == 4 && s.matmul != MatMul::Dense { block_type(s)? } else { float };
        let table = match (s.embedding_table, s.offset) {
            (Table::Float, None) => float,
            (Table::Float, Some(_)) => Element::F32,
            (Table::Quantized, None) => block_type(s)?,
            (Table::Quantized, Some(_)) => return Err("llama.cpp cannot add an offset to a quantised table"),
        };
        Ok(Self { architecture: architecture(family, s)?, products, table })
    }
}

/// `phi3` rotates part of a head but takes no bias, and `llama` the reverse, so a decoder may borrow either.
fn architecture(family: Family, s: &Settings) -> Result<Family, &'static str> {
    let square = s.hidden_size == s.heads * s.head_size;
    let fits_phi3 = square && !s.bias && s.focus.is_none();
    let fits_llama = s.rotary_percent == 100;
    match family {
        Family::Bert if s.logits != Logits::None => Err("llama.cpp's bert has no logits"),
        Family::Bert if s.norm != Norm::Layer => Err("llama.cpp's bert has no RMS normalisation"),
        Family::Bert if !square => Err("llama.cpp's bert needs heads that add up to hidden_size"),
        Family::Bert => Ok(Family::Bert),
        _ if s.norm != Norm::Rms => Err("llama.cpp's llama and phi3 have no layer normalisation"),
        _ if s.sliding_window.is_some() => Err("llama.cpp's llama and phi3 have no sliding window"),
        _ if s.softcap.is_some() => Err("llama.cpp's llama and phi3 have no soft cap"),
        _ if s.long_rope.is_some() => Err("llama.cpp chooses LongRoPE's frequencies by the context, not by the call"),
        _ if fits_phi3 && (family == Family::Phi3 || !fits_llama) => Ok(Family::Phi3),
        _ if fits_llama => Ok(Family::Llama),
        _ => Err(
            "llama.cpp rotates part of a head only in phi3, which has no biases and heads that add up to hidden_size",
        ),
    }
}

fn metadata(architecture: Family, s: &Settings) -> Vec<(String, Value)> {
    let mut own = vec![
        ("vocab_size", s.vocab_size.into()),
        ("context_length", s.context.into()),
        ("embedding_length", s.hidden_size.into()),
        ("feed_forward_length", s.ffn_size.into()),
        ("block_count", s.layers.into()),
        ("attention.head_count", s.heads.into()),
        ("attention.head_count_kv", s.kv_heads.into()),
        ("attention.key_length", s.head_size.into()),
        ("attention.value_length", s.head_size.into()),
    ];
    let mut general = vec![
        ("general.architecture", architecture.to_string().as_str().into()),
        ("tokenizer.ggml.model", "no_vocab".into()),
    ];
    if architecture == Family::Bert {
        own.extend([("attention.layer_norm_epsilon", Value::Float(EPSILON)), ("attention.causal", Value::Flag(false))]);
        general.push(("tokenizer.ggml.token_type_count", 1.into()));
    } else {
        own.extend([
            ("attention.layer_norm_rms_epsilon", Value::Float(EPSILON)),
            ("rope.dimension_count", s.rotary_size().into()),
            ("rope.freq_base", Value::Float(Rope::THETA as f32)),
        ]);
    }
    let own = own.into_iter().map(|(key, value)| (format!("{architecture}.{key}"), value));
    general.into_iter().map(|(key, value)| (key.into(), value)).chain(own).collect()
}

struct Writer<'a> {
    plan: Plan,
    s: &'a Settings,
    tensors: Vec<Tensor>,
}

impl Writer<'_> {
    fn model(&mut self, weights: &Weights) {
        let (name, width, table) = ("token_embd.weight".into(), self.s.hidden_size, &weights.embedding);
        self.tensors.push(match weights.offset {
            Some(offset) => floats(name, &[width, table.rows], table.dense().into_iter().map(|weight| weight + offset)),
            None => matrix(name, table, &in_order(table.rows), self.plan.table),
        });
        if let Some(positions) = &weights.positions {
            self.tensors.push(floats("position_embd.weight".into(), &[width, self.s.context], positions.clone()));
            self.norm("token_embd_norm", &weights.first_norm);
            let layers = weights.layers.iter().enumerate();
            return layers.for_each(|(index, layer)| self.encoder_layer(&format!("blk.{index}"), layer));
        }
        // A fixture names each norm after the block before it, and llama.cpp after the block that it feeds.
        let mut norm = &weights.first_norm;
        for (index, layer) in weights.layers.iter().enumerate() {
            self.norm(&format!("blk.{index}.attn_norm"), norm);
            self.decoder_layer(&format!("blk.{index}"), layer);
            norm = &layer.ffn_norm;
        }
        self.norm("output_norm", norm);
        self.linear("output", &weights.head);
    }

    fn decoder_layer(&mut self, block: &str, layer: &Layer) {
        let (queries, keys) = (layer.query.matrix.rows, layer.key.matrix.rows);
        let gate = layer.gate.as_ref().expect("a decoder's layer has a gate");
        if self.plan.architecture == Family::Phi3 {
            let rows = [self.rotary_order(queries + keys), (queries + keys..queries + 2 * keys).collect()].concat();
            let packed = Linear::stack(&[&layer.query, &layer.key, &layer.value]);
            self.reordered(&format!("{block}.attn_qkv"), &packed, &rows);
            self.linear(&format!("{block}.ffn_up"), &Linear::stack(&[gate, &layer.up]));
        } else {
            self.reordered(&format!("{block}.attn_q"), &layer.query, &self.rotary_order(queries));
            self.reordered(&format!("{block}.attn_k"), &layer.key, &self.rotary_order(keys));
            for (name, linear) in [("attn_v", &layer.value), ("ffn_gate", gate), ("ffn_up", &layer.up)] {
                self.linear(&format!("{block}.{name}"), linear);
            }
        }
        self.linear(&format!("{block}.attn_output"), &layer.output);
        self.norm(&format!("{block}.ffn_norm"), &layer.attention_norm);
        self.linear(&format!("{block}.ffn_down"), &layer.down);
    }

    fn encoder_layer(&mut self, block: &str, layer: &Layer) {
        let names = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"];
        let linears = [&layer.query, &layer.key, &layer.value, &layer.output, &layer.up, &layer.down];
        names.iter().zip(linears).for_each(|(name, linear)| self.linear(&format!("{block}.{name}"), linear));
        self.norm(&format!("{block}.attn_output_norm"), &layer.attention_norm);
        self.norm(&format!("{block}.layer_output_norm"), &layer.ffn_norm);
    }

    /// The fixture's row for each of llama.cpp's, so that the same channels rotate together.
    /// Queries and keys are permuted alike, which leaves every score as it was.
    fn rotary_order(&self, rows: usize) -> Vec<usize> {
        let rotary_style =
            if self.plan.architecture == Family::Phi3 { RotaryStyle::Halves } else { RotaryStyle::Interleaved };
        let (ours, theirs) = (Rope::new(self.s, false), Rope::new(&Settings { rotary_style, ..self.s.clone() }, false));
        let mut order = in_order(rows);
        for head in (0..rows).step_by(self.s.head_size) {
            for pair in 0..ours.pairs() {
                for (to, from) in theirs.channels(pair).into_iter().zip(ours.channels(pair)) {
                    order[head + to] = head + from;
                }
            }
        }
        order
    }

    fn linear(&mut self, name: &str, linear: &Linear) {
        self.reordered(name, linear, &in_order(linear.matrix.rows));
    }

    fn reordered(&mut self, name: &str, linear: &Linear, rows: &[usize]) {
        self.tensors.push(matrix(format!("{name}.weight"), &linear.matrix, rows, self.plan.products));
        // Older builds require every bias of an encoder.
        if linear.bias.is_some() || self.plan.architecture == Family::Bert {
            let bias = rows.iter().map(|row| linear.bias.as_ref().map_or(0.0, |bias| bias[*row]));
            self.tensors.push(floats(format!("{name}.bias"), &[rows.len()], bias));
        }
    }

    fn norm(&mut self, name: &str, norm: &Normalizer) {
        for (part, values) in [("weight", Some(&norm.gain)), ("bias", norm.shift.as_ref())] {
            self.tensors.extend(values.map(|values| floats(format!("{name}.{part}"), &[values.len()], values.clone())));
        }
    }
}

fn in_order(rows: usize) -> Vec<usize> {
    (0..rows).collect()
}
