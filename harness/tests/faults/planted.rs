//! Faults of the ten kinds that are reported against inference runtimes.

use epdiff::model::onnx::{Element, Tensor};
use epdiff::terms::*;

use crate::graft::{Graft, each_byte, each_row, shift};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    QuantizedLayout,
    LengthAndSize,
    BatchAndPadding,
    Options,
    AttentionSemantics,
    NumericRange,
    CacheAndState,
    EmbeddingsAndLogits,
    FusionAndPrepacking,
    Races,
}
use Kind::*;

pub struct Fault {
    pub kind: Kind,
    pub name: &'static str,
    /// The variants in which a runtime with this fault would go wrong.
    pub when: fn(&Settings) -> bool,
    pub plant: fn(&mut Graft),
}

impl Fault {
    pub fn is_one_element(&self) -> bool {
        self.name.starts_with("one element")
    }
}

const fn fault(kind: Kind, name: &'static str, when: fn(&Settings) -> bool, plant: fn(&mut Graft)) -> Fault {
    Fault { kind, name, when, plant }
}

const NBITS: &str = "MatMulNBits";
const GQA: &str = "GroupQueryAttention";
const NORM: &str = "*Normalization";

/// Long prompts and large models would only slow down the search for a fault that any prompt shows.
fn short(s: &Settings) -> bool {
    s.prompt_length <= 129
}

fn nbits(s: &Settings) -> bool {
    short(s) && s.matmul == MatMul::NBits
}

fn gqa(s: &Settings) -> bool {
    short(s) && s.attention == Attention::Gqa
}

fn growing(s: &Settings) -> bool {
    gqa(s) && s.cache != Cache::Shared && s.decode > 0
}

fn past(s: &Settings, length: usize) -> bool {
    s.total_length() > length && s.attention == Attention::Gqa && s.rotary == Rotary::Inside && s.mask == Mask::Growing
}

fn windowed(s: &Settings) -> bool {
    s.attention == Attention::Gqa
        && s.masking == Masking::Usual
        && s.sliding_window.is_some_and(|window| s.total_length() > window)
}

fn move_window(g: &mut Graft, by: i64) {
    g.set(GQA, "local_window_size", g.s.sliding_window.unwrap_or(0) as i64 + by);
}

fn rotary_tables(g: &mut Graft, edit: fn(&mut Tensor)) {
    [7, 8].into_iter().for_each(|input| g.stored(GQA, input, edit));
}

fn zero_where(g: &mut Graft, value: &str, axis: i64, test: (&str, i64)) -> String {
    let index = g.index_from_end(value, axis);
    g.zero(value, &index, test, None)
}

#[rustfmt::skip]
pub const FAULTS: &[Fault] = &[
    fault(QuantizedLayout, "scale from the next block", nbits, |g| g.stored(NBITS, 2, |scales| shift(scales, 1))),
    fault(QuantizedLayout, "swapped nibbles", nbits, |g| g.stored(NBITS, 1, |codes| each_byte(codes, |byte| byte.rotate_left(4)))),
    fault(QuantizedLayout, "zero points lost", |s| nbits(s) && s.zero_points != ZeroPoints::None, |g| g.drop_input(NBITS, 3)),
    fault(QuantizedLayout, "zero points' nibbles swapped", |s| nbits(s) && s.zero_points == ZeroPoints::Packed && s.bits == 4,
        |g| g.stored(NBITS, 3, |points| each_byte(points, |byte| byte.rotate_left(4)))),
    fault(QuantizedLayout, "an odd block's zero point lost", |s| nbits(s) && s.zero_points == ZeroPoints::Packed && s.hidden_size.div_ceil(s.block_size) % 2 == 1,
        |g| g.stored(NBITS, 3, |points| each_row(points, |row, _| row[row.len() - 1] = 0x88))),
    fault(QuantizedLayout, "a partial last block dropped", |s| nbits(s) && s.hidden_size % s.block_size != 0,
        |g| g.input(NBITS, 0, |g, input| zero_where(g, input, -1, ("Less", 8)))),
    fault(QuantizedLayout, "bias lost", |s| nbits(s) && s.bias, |g| g.drop_input(NBITS, 5)),
    fault(QuantizedLayout, "group index ignored", |s| nbits(s) && s.group_index, |g| g.drop_input(NBITS, 4)),
    fault(QuantizedLayout, "8-bit codes read as signed", |s| nbits(s) && s.bits == 8, |g| g.stored(NBITS, 1, |codes| each_byte(codes, |byte| byte ^ 0x80))),
    fault(QuantizedLayout, "8-bit blocks of 128 are read backwards", |s| nbits(s) && s.bits == 8 && s.block_size == 128,
        |g| g.stored(NBITS, 1, |codes| codes.bytes.to_mut().chunks_mut(128).for_each(<[u8]>::reverse))),
    fault(QuantizedLayout, "the one-row kernel skips its last 4 inputs", |s| nbits(s) && s.decode > 0, |g| g.input(NBITS, 0, |g, input| {
        let (index, decoding) = (g.index_from_end(input, -1), g.is_decoding());
        g.zero(input, &index, ("Less", 4), Some(&decoding))
    })),
    fault(QuantizedLayout, "the embedding's scales from the next block", short, |g| g.stored("GatherBlockQuantized", 2, |scales| shift(scales, 1))),
    fault(QuantizedLayout, "DequantizeLinear's scales from the next channel", |s| s.matmul == MatMul::Qdq && s.scales != Scales::Tensor,
        |g| g.stored("DequantizeLinear", 1, |scales| shift(scales, 1))),
    fault(QuantizedLayout, "one element of each weight matrix", nbits, |g| g.stored(NBITS, 1, |codes| codes.bytes.to_mut()[40] ^= 8)),

    fault(LengthAndSize, "positions wrap at 2048", |s| past(s, 2048), |g| rotary_tables(g, |table| {
        let half = table.bytes.len() / table.shape[0] * 2048;
        table.bytes.to_mut().copy_within(..half, half);
    })),
    fault(LengthAndSize, "position 512 turns like 511", |s| past(s, 512), |g| rotary_tables(g, |table| {
        let row = table.bytes.len() / table.shape[0];
        table.bytes.to_mut().copy_within(511 * row..512 * row, 512 * row);
    })),
    fault(LengthAndSize, "attention's row 256 unwritten", |s| past(s, 256), |g| g.output(GQA, |g, rows| {
        let position = g.position(rows);
        g.zero(rows, &position, ("Equal", 256), None)
    })),
    fault(LengthAndSize, "keys more than 1024 back dropped", |s| past(s, 1024) && s.sliding_window.is_none(), |g| g.set(GQA, "local_window_size", 1024)),
    fault(LengthAndSize, "a window of thousands one too wide", |s| windowed(s) && !short(s) && s.sliding_window > Some(1000), |g| move_window(g, 1)),
    fault(LengthAndSize, "LongRoPE switches one token late", |s| s.long_rope.is_some(), |g| g.input("Greater", 1, |g, switch| g.with("Add", switch, 1))),
    fault(LengthAndSize, "the vocabulary's last 8 zeroed", short, |g| g.value("logits", |g, logits| zero_where(g, logits, -1, ("Less", 8)))),
    fault(LengthAndSize, "one element, the last logit, zeroed", short, |g| g.value("logits", |g, logits| zero_where(g, logits, -1, ("Less", 1)))),

    fault(BatchAndPadding, "every row has the longest row's length", |s| gqa(s) && s.padding == Padding::Right, |g| g.input(GQA, 5, |g, lengths| {
        let longest = g.b.reduce("ReduceMax", lengths, 0);
        g.b.op("Max", &[lengths, &longest])
    })),
    fault(BatchAndPadding, "padding is attended to", |s| s.attention != Attention::Gqa && s.padding != Padding::None, |g| g.input("Greater", 1, |g, _| g.b.int(-1))),
    fault(BatchAndPadding, "the padding mask is ignored", |s| s.masking == Masking::Padding && s.padding != Padding::None, |g| g.drop_input("MultiHeadAttention", 4)),
    fault(BatchAndPadding, "the pad id inside a prompt is replaced", |s| short(s) && s.prompt_length > 5,
        |g| g.sequences.iter_mut().flat_map(|sequence| &mut sequence.prompt).for_each(|token| *token = (*token).max(1))),
    fault(BatchAndPadding, "every row decodes the first row's tokens", |s| s.sequences > 1 && s.decode > 0, |g| {
        let first = g.sequences[0].forced.clone();
        g.sequences.iter_mut().for_each(|sequence| sequence.forced.clone_from(&first));
    }),

    fault(Options, "a fast sigmoid", |s| short(s) && s.optimization == Optimization::All, |g| g.nodes("Sigmoid", |node| node.op_type = "HardSigmoid".into())),
    fault(Options, "a captured step replays its first token", |s| short(s) && s.decode > 1 && s.graph_capture,
        |g| g.sequences.iter_mut().flat_map(|sequence| &mut sequence.forced).for_each(|forced| *forced = vec![forced[0]; forced.len()])),
    fault(Options, "three threads leave the last column", |s| nbits(s) && s.threads == Some(3), |g| g.output(NBITS, |g, rows| zero_where(g, rows, -1, ("Less", 1)))),

    fault(AttentionSemantics, "window one too wide", |s| short(s) && windowed(s), |g| move_window(g, 1)),
    fault(AttentionSemantics, "window one too narrow", |s| short(s) && windowed(s), |g| move_window(g, -1)),
    fault(AttentionSemantics, "window ignored", windowed, |g| g.set(GQA, "local_window_size", -1)),
    fault(AttentionSemantics, "soft cap ignored", |s| s.softcap.is_some(), |g| g.set("*Attention", "softcap", 0.0f32)),
    fault(AttentionSemantics, "rotary style flipped", |s| gqa(s) && s.rotary == Rotary::Inside,
        |g| g.set(GQA, "rotary_interleaved", g.s.rotary_style == RotaryStyle::Halves)),
    fault(AttentionSemantics, "scale from a head 8 wider", short, |g| g.set("*Attention", "scale", ((g.s.head_size + 8) as f32).sqrt().recip())),
    fault(AttentionSemantics, "the mask shows the next token", |s| short(s) && s.attention != Attention::Gqa && s.decode > 0,
        |g| g.input("GreaterOrEqual", 1, |g, nearest| g.with("Sub", nearest, 1))),
    fault(AttentionSemantics, "the causal flag is ignored", |s| s.masking.is_by_flag() && s.decode > 0, |g| {
        g.set("Attention", "is_causal", false);
        g.set("MultiHeadAttention", "unidirectional", false);
    }),
    fault(AttentionSemantics, "the attention bias is ignored", |s| s.masking == Masking::Bias && s.sliding_window.is_some(), |g| g.drop_input(GQA, 10)),
    fault(AttentionSemantics, "decoded positions one too high", |s| short(s) && s.rotary == Rotary::Apart && s.decode > 0, |g| g.input("RotaryEmbedding", 1, |g, positions| {
        let decoding = g.is_decoding();
        let one = g.b.cast(&decoding, Element::I64);
        g.b.op("Add", &[positions, &one])
    })),

    fault(NumericRange, "epsilon 1e-6 for 1e-5", short, |g| g.set(NORM, "epsilon", 1e-6f32)),
    fault(NumericRange, "no epsilon", short, |g| g.set(NORM, "epsilon", 0.0f32)),
    fault(NumericRange, "norms saturate at 255", |s| s.outliers > Some(255), |g| g.input(NORM, 1, |g, update| {
        let [least, most] = [-255.0, 255.0].map(|bound| g.b.float(g.s.precision.into(), bound));
        g.b.op("Clip", &[update, &least, &most])
    })),
    fault(NumericRange, "products rounded to bf16", nbits, |g| g.output(NBITS, |g, rows| g.round_trip(rows, Element::Bf16))),
    fault(NumericRange, "a layer norm's shift lost", |s| short(s) && s.norm == Norm::Layer, |g| g.drop_input("SkipLayerNormalization", 3)),

    fault(CacheAndState, "keys past slot 25 are stale", |s| growing(s) && s.total_length() > 27, |g| g.input(GQA, 3, |g, keys| {
        let slot = g.index(keys, -2);
        g.zero(keys, &slot, ("Greater", 25), None)
    })),
    fault(CacheAndState, "the newest value is not written", growing, |g| g.input(GQA, 4, |g, values| zero_where(g, values, -2, ("Less", 1)))),
    fault(CacheAndState, "every layer reads the first one's keys", |s| growing(s) && s.layers > 1, |g| g.input(GQA, 3, |_, _| "past_key_values.0.key".into())),
    fault(CacheAndState, "an unused slot is read", |s| gqa(s) && s.mask == Mask::Static && s.capacity() > s.total_length(), |g| g.input(GQA, 5, |g, lengths| {
        let decoding = g.is_decoding();
        let one = g.b.cast(&decoding, Element::I32);
        g.b.op("Add", &[lengths, &one])
    })),
    fault(CacheAndState, "each chunk's positions start again", |s| s.rotary == Rotary::Apart && s.prefill_chunk.is_some(),
        |g| g.input("RotaryEmbedding", 1, |g, positions| g.with("Mod", positions, g.s.tokens_per_call() as i64))),

    fault(EmbeddingsAndLogits, "the mean divides by one too many", |s| s.pooling == Pooling::Mean,
        |g| g.value("hidden_states", |g, mean| g.times(mean, 1.0 - 1.0 / (g.s.prompt_length + 1) as f32))),
    fault(EmbeddingsAndLogits, "the mean leaves out the first token", |s| s.pooling == Pooling::Mean, |g| g.input("ReduceMean", 0, |g, rows| {
        let position = g.position(rows);
        g.zero(rows, &position, ("Equal", 0), None)
    })),
    fault(EmbeddingsAndLogits, "the last row is taken from the front", |s| s.pooling == Pooling::Last || s.logits == Logits::Last, |g| {
        g.input("Slice", 1, |g, _| g.b.ints(&[0]));
        g.input("Slice", 2, |g, _| g.b.ints(&[1]));
    }),
    fault(EmbeddingsAndLogits, "embeddings leave the logits zero", |s| s.embeddings, |g| g.value("logits", |g, logits| g.times(logits, 0.0))),

    fault(FusionAndPrepacking, "a fused bias is added twice", |s| nbits(s) && s.bias && s.optimization != Optimization::None,
        |g| g.input(NBITS, 5, |g, bias| g.times(bias, 2.0))),
    fault(FusionAndPrepacking, "a fused norm passes on its input, not the sum", short, |g| {
        let fused = g.b.graph.node.iter().filter(|node| node.op_type.starts_with("Skip") && node.output.len() > 3);
        for (input, sum) in Vec::from_iter(fused.map(|node| (node.input[0].clone(), node.output[3].clone()))) {
            g.value(&sum, |_, _| input.clone());
        }
    }),
    fault(FusionAndPrepacking, "prepacking loses the last 4 outputs", |s| nbits(s) && s.prepacking, |g| g.stored(NBITS, 2, |scales| {
        let kept = scales.bytes.len() - 4 * (scales.bytes.len() / scales.shape[0]);
        scales.bytes.to_mut()[kept..].fill(0);
    })),

    fault(Races, "one tile of one row is read before it is written", |s| gqa(s) && s.mask == Mask::Growing && s.prompt_length > 17, |g| g.output(GQA, |g, rows| {
        let (position, channel) = (g.position(rows), g.index(rows, -1));
        let in_row = g.with("Equal", &position, 17);
        g.zero(rows, &channel, ("Less", 16), Some(&in_row))
    })),
    fault(Races, "a shader that was built for 16 rows is reused", |s| gqa(s) && s.tokens_per_call() > 16, |g| g.output(GQA, |g, rows| {
        let row = g.index(rows, -2);
        g.zero(rows, &row, ("Greater", 15), None)
    })),
    fault(Races, "one element of attention in each call is lost", gqa, |g| g.output(GQA, |g, rows| {
        let (row, channel) = (g.index_from_end(rows, -2), g.index(rows, -1));
        let in_row = g.with("Equal", &row, 0);
        g.zero(rows, &channel, ("Equal", 3), Some(&in_row))
    })),
];
