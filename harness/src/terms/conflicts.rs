//! Combinations of settings that do not exist.

use super::*;

/// Dropped from a matrix that sweeps one of `settings`; anywhere else it is a mistake.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub settings: &'static [&'static str],
    pub reason: &'static str,
    holds: fn(&Settings) -> bool,
}

const fn rule(settings: &'static [&'static str], reason: &'static str, holds: fn(&Settings) -> bool) -> Conflict {
    Conflict { settings, reason, holds }
}

#[rustfmt::skip]
const RULES: &[Conflict] = &[
    rule(&["logits", "embeddings"], "with no logits and no embeddings there is nothing to compare",
        |s| s.logits == Logits::None && !s.embeddings),
    rule(&["pooling", "embeddings"], "pooling needs `embeddings: true`",
        |s| s.pooling != Pooling::None && !s.embeddings),
    rule(&["padding", "sequences"], "padding needs several sequences",
        |s| s.padding != Padding::None && s.sequences == 1),
    rule(&["padding", "pooling", "logits"], "a padded batch returns every row: no pooling and no `logits: last`",
        |s| s.padding != Padding::None && (s.pooling != Pooling::None || s.logits == Logits::Last)),
    rule(&["padding", "attention"], "GroupQueryAttention cannot express left padding",
        |s| s.padding == Padding::Left && s.attention == Attention::Gqa),
    rule(&["sequences", "prefill_chunk", "mask", "invariant"], "a batch takes its prompts whole, under a growing mask",
        |s| s.sequences > 1 && (s.prefill_chunk.is_some() || s.mask == Mask::Static || s.invariant == Invariant::Chunked)),
    rule(&["cache", "attention"], "only GroupQueryAttention shares a buffer",
        |s| s.cache == Cache::Shared && s.attention != Attention::Gqa),
    rule(&["mask", "cache"], "a static mask needs `cache: shared`",
        |s| s.mask == Mask::Static && s.cache != Cache::Shared),
    rule(&["graph_capture", "mask"], "graph capture needs `mask: static`",
        |s| s.graph_capture && s.mask != Mask::Static),
    rule(&["cache_junk", "cache"], "only a shared cache has unused slots",
        |s| s.cache_junk != Junk::None && s.cache != Cache::Shared),
    rule(&["invariant", "sequences"], "`invariant: alone` needs several sequences",
        |s| s.invariant == Invariant::Alone && s.sequences == 1),
    rule(&["invariant", "prompt_length"], "`invariant: chunked` needs more than one token",
        |s| s.invariant == Invariant::Chunked && s.prompt_length == 1),
    rule(&["rotary", "attention"], "only GroupQueryAttention has rotary inside it",
        |s| s.rotary == Rotary::Inside && s.attention != Attention::Gqa),
    rule(&["softcap", "attention"], "MultiHeadAttention has no soft cap",
        |s| s.softcap.is_some() && s.attention == Attention::Mha),
    rule(&["masking", "attention"], "`masking: bias` is for `gqa`, `boolean` for the other forms, `causal` for `mha` and `standard`, and `padding` for `mha`",
        |s| match s.masking {
            Masking::Usual => false,
            Masking::Bias => s.attention != Attention::Gqa,
            Masking::Boolean => s.attention == Attention::Gqa,
            Masking::Padding => s.attention != Attention::Mha,
            Masking::Causal => !matches!(s.attention, Attention::Mha | Attention::Standard),
        }),
    rule(&["masking", "padding", "mask"], "GroupQueryAttention's bias has a column for each real key, so it takes no padding and no static mask",
        |s| s.masking == Masking::Bias && (s.padding != Padding::None || s.mask == Mask::Static)),
    rule(&["masking", "sliding_window"], "a causal flag cannot express a window",
        |s| s.masking.is_by_flag() && s.sliding_window.is_some()),
    rule(&["masking", "padding"], "a causal flag alone hides no padding",
        |s| s.masking == Masking::Causal && s.padding != Padding::None),
    rule(&["masking", "heads", "kv_heads", "attention"], "MultiHeadAttention's causal flag needs the cache inside it, and so no shared heads",
        |s| s.masking.is_by_flag() && s.attention == Attention::Mha && s.heads != s.kv_heads),
    rule(&["heads", "kv_heads"], "heads must be a multiple of kv_heads",
        |s| s.heads % s.kv_heads != 0),
    rule(&["head_size", "rotary_percent"], "head_size must be a multiple of 8, and its rotating part even and not empty",
        |s| s.head_size % 8 != 0 || s.rotary_size() % 2 != 0 || s.rotary_size() == 0),
    rule(&["head_size", "rotary_percent", "rotary"], "rotary inside GroupQueryAttention needs a head and a rotating part that are multiples of 16",
        |s| s.rotary == Rotary::Inside && (s.head_size % 16 != 0 || s.rotary_size() % 16 != 0)),
    rule(&["long_rope", "prefill_chunk", "padding", "invariant"], "LongRoPE chooses its frequencies by the call, so prompts go whole and unpadded",
        |s| s.long_rope.is_some() && (s.prefill_chunk.is_some() || s.padding != Padding::None || s.invariant == Invariant::Chunked)),
    rule(&["long_rope", "mask"], "LongRoPE reads the length from a growing mask",
        |s| s.long_rope.is_some() && s.mask == Mask::Static),
    rule(&["zero_points", "matmul", "embedding_table"], "only MatMulNBits takes float zero points",
        |s| s.zero_points == ZeroPoints::Float && (s.matmul == MatMul::Qdq || s.embedding_table == Table::Quantized)),
    rule(&["bits", "matmul", "embedding_table"], "only MatMulNBits takes 2 bits",
        |s| s.bits == 2 && (s.matmul == MatMul::Qdq || s.embedding_table == Table::Quantized)),
    rule(&["group_index", "matmul", "scales"], "only MatMulNBits with a scale for each block takes a group index",
        |s| s.group_index && (s.matmul == MatMul::Qdq || s.scales != Scales::Block)),
];

impl Settings {
    pub fn conflicts(&self) -> impl Iterator<Item = &'static Conflict> + '_ {
        RULES.iter().filter(|rule| (rule.holds)(self))
    }
}
