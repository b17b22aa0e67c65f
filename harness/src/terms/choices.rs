//! The values of the settings that choose among names.

use super::value::choice;

choice!(Family { Llama = "llama", Phi3 = "phi3", Bert = "bert" });
choice!(Tier { Quick = "quick", Full = "full" });
choice!(Precision { F32 = "f32", F16 = "f16" });
choice!(Logits { None = "none", Last = "last", All = "all" });
choice!(Pooling { None = "none", Mean = "mean", Last = "last", Cls = "cls" });
choice!(Padding { None = "none", Right = "right", Left = "left" });
choice!(Cache { Auto = "auto", Growing = "growing", Shared = "shared" });
choice!(Mask { Growing = "growing", Static = "static" });
choice!(Junk { None = "none", Large = "large", Infinity = "infinity", Nan = "nan" });
choice!(Optimization { None = "none", Basic = "basic", Extended = "extended", All = "all" });
choice!(Invariant {
    None = "none",
    Chunked = "chunked",
    Alone = "alone",
    Fresh = "fresh",
    Unoptimized = "unoptimized",
    Rerun = "rerun",
    OneThread = "one-thread",
});
choice!(Attention { Gqa = "gqa", Mha = "mha", Standard = "standard", Plain = "plain" });
choice!(Masking { Usual = "usual", Boolean = "boolean", Causal = "causal", Padding = "padding", Bias = "bias" });
choice!(LengthFrom { Width = "width", Sum = "sum" });
choice!(Rotary { Inside = "inside", Apart = "apart", Standard = "standard", Plain = "plain" });
choice!(RotaryStyle { Halves = "halves", Interleaved = "interleaved" });
choice!(Norm { Rms = "rms", Layer = "layer" });
choice!(NormForm { Skip = "skip", Apart = "apart", Standard = "standard", Plain = "plain" });
choice!(MatMul { NBits = "nbits", Qdq = "qdq", Dense = "dense" });
choice!(Scales { Block = "block", Channel = "channel", Tensor = "tensor" });
choice!(ZeroPoints { None = "none", Packed = "packed", Float = "float" });
choice!(Table { Float = "float", Quantized = "quantized" });
choice!(KvType { F32 = "f32", F16 = "f16", Q8 = "q8_0" });

impl Masking {
    /// Whether a decoder's causality is left to the operator.
    pub fn is_by_flag(self) -> bool {
        matches!(self, Self::Causal | Self::Padding)
    }
}
