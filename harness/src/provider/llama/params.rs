//! llama.cpp's parameter structures are passed by value and gain fields in the middle, and its builds
//! misreport their versions. So each is held in an oversized buffer that the library fills with its
//! defaults, and the fields are found by those defaults. Any other pattern is refused.

use anyhow::{Context, Result, ensure};

use super::api::Handle;
use super::tensor::RawTensor;
use crate::model::gguf::Element;
use crate::terms::{KvType, Pooling};

// There, a structure this large is passed in memory, and a callee ignores what follows its own.
const _: () = assert!(cfg!(all(target_pointer_width = "64", target_endian = "little")));

const UNSPECIFIED: u32 = -1i32 as u32;
const MINUS_ONE: u32 = (-1f32).to_bits();

pub type EvalCallback = extern "C" fn(*const RawTensor, bool, Handle) -> bool;

/// Indexed in words of four bytes.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Opaque([u32; 128]);

impl Opaque {
    fn has(&self, word: usize, values: &[u32]) -> bool {
        self.0[word..].starts_with(values)
    }

    fn set(&mut self, word: usize, values: &[u32]) {
        self.0[word..][..values.len()].copy_from_slice(values);
    }

    fn set_pointer(&mut self, word: usize, address: usize) {
        self.set(word, &[address as u32, (address >> 32) as u32]);
    }

    fn flags(&mut self, word: usize) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0[word..=word])
    }
}

/// `llama_model_params`, which starts with `devices`, `tensor_buft_overrides`, `n_gpu_layers` and `split_mode`.
#[derive(Clone, Copy)]
pub struct ModelParams(Opaque);

impl ModelParams {
    const GPU_LAYERS: usize = 4;

    pub fn recognize(defaults: Opaque) -> Result<Self> {
        let known = [0, 999, UNSPECIFIED].iter().any(|layers| defaults.has(0, &[0, 0, 0, 0, *layers, 1]));
        ensure!(known, "its llama_model_params has a layout that epdiff does not know");
        Ok(Self(defaults))
    }

    /// Puts every layer on the first of `devices`, which end in a null. With none, on the CPU.
    pub fn on(self, devices: &[Handle]) -> Opaque {
        let mut params = self.0;
        params.set_pointer(0, devices.as_ptr().expose_provenance());
        params.set(Self::GPU_LAYERS, &[if devices[0].is_null() { 0 } else { 1 << 16 }]);
        params
    }
}

/// What epdiff chooses of a context.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextChoices {
    /// Cache slots for all sequences together.
    pub slots: u32,
    pub batch: u32,
    pub micro_batch: u32,
    pub sequences: u32,
    pub threads: u32,
    pub pooling: Pooling,
    pub embeddings: bool,
    pub flash_attention: bool,
    pub cache: KvType,
}

impl ContextChoices {
    pub fn pooling_type(&self) -> u32 {
        match self.pooling {
            Pooling::None => 0,
            Pooling::Mean => 1,
            Pooling::Cls => 2,
            Pooling::Last => 3,
        }
    }

    pub fn cache_element(&self) -> Element {
        match self.cache {
            KvType::F32 => Element::F32,
            KvType::F16 => Element::F16,
            KvType::Q8 => Element::Q8_0,
        }
    }
}

/// `llama_context_params`, and the word at which each group of fields starts.
#[derive(Clone, Copy)]
pub struct ContextParams {
    defaults: Opaque,
    threads: usize,
    pooling: usize,
    /// Older builds have a flag in its place, after `embeddings` and `offload_kqv`.
    flash_attention_type: Option<usize>,
    callback: usize,
}

impl ContextParams {
    /// Words from `cb_eval` to its data, to `type_k` and `type_v`, and to the flags.
    const CALLBACK_DATA: usize = 2;
    const CACHE_TYPES: usize = 4;
    const FLAGS: usize = 10;

    pub fn recognize(defaults: Opaque) -> Result<Self> {
        Self::find(defaults).context("its llama_context_params has a layout that epdiff does not know")
    }

    fn find(mut defaults: Opaque) -> Option<Self> {
        let threads = (4..12).find(|word| defaults.has(*word, &[4, 4]))?;
        // The types of RoPE scaling, pooling and attention, and in newer builds of flash attention.
        let types = (threads + 2..threads + 6).find(|word| defaults.has(*word, &[UNSPECIFIED; 3]))?;
        let flash_attention_type = Some(types + 3).filter(|word| defaults.has(*word, &[UNSPECIFIED]));
        // Eight words from `rope_freq_base` to `defrag_thold`.
        let rope = flash_attention_type.map_or(types + 3, |word| word + 1);
        let callback = (rope + 8).next_multiple_of(2);
        let flags: &[u8] = if flash_attention_type.is_some() { &[0, 1, 1, 1] } else { &[0, 1, 0, 1] };
        let known = defaults.has(0, &[512, 2048, 512, 1])
            && defaults.has(rope, &[0, 0, MINUS_ONE])
            && defaults.has(rope + 6, &[0, MINUS_ONE])
            && defaults.has(callback, &[0, 0, 0, 0, Element::F16.0, Element::F16.0, 0, 0, 0, 0])
            && defaults.flags(callback + Self::FLAGS) == flags;
        known.then_some(Self { defaults, threads, pooling: types + 1, flash_attention_type, callback })
    }

    pub fn with(&self, choices: &ContextChoices, callback: EvalCallback, data: Handle) -> Opaque {
        let mut params = self.defaults;
        params.set(0, &[choices.slots, choices.batch, choices.micro_batch, choices.sequences]);
        params.set(self.threads, &[choices.threads; 2]);
        params.set(self.pooling, &[choices.pooling_type()]);
        params.set_pointer(self.callback, callback as usize);
        params.set_pointer(self.callback + Self::CALLBACK_DATA, data.expose_provenance());
        params.set(self.callback + Self::CACHE_TYPES, &[choices.cache_element().0; 2]);
        params.flags(self.callback + Self::FLAGS)[0] = choices.embeddings.into();
        match self.flash_attention_type {
            Some(word) => params.set(word, &[choices.flash_attention.into()]),
            None => params.flags(self.callback + Self::FLAGS)[2] = choices.flash_attention.into(),
        }
        params
    }
}

/// `llama_model_quantize_params`, whose first fields have never moved.
#[repr(C, align(8))]
pub struct QuantizeParams {
    threads: i32,
    file_type: u32,
    own_types: [u32; 2],
    allow_requantize: u8,
    quantize_output_tensor: u8,
    rest: [u8; 494],
}

impl QuantizeParams {
    /// The file types of F32 and F16 have the numbers of those tensor types.
    pub fn for_floats(mut self, element: Element) -> Result<Self> {
        let known = (self.threads, self.allow_requantize, self.quantize_output_tensor) == (0, 0, 1)
            && self.own_types[0] == self.own_types[1];
        ensure!(known, "llama_model_quantize_params has a layout that epdiff does not know");
        (self.file_type, self.allow_requantize) = (element.0, 1);
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The defaults of build 9222.
    fn defaults() -> Vec<u32> {
        let sizes = [512, 2048, 512, 1, 0, 4, 4, 0];
        let rope = [0, 0, MINUS_ONE, MINUS_ONE, MINUS_ONE, MINUS_ONE, 0, MINUS_ONE];
        [&sizes[..], &[UNSPECIFIED; 4], &rope, &[0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0x0101_0100]].concat()
    }

    fn recognize(words: &[u32]) -> Result<ContextParams> {
        let mut opaque = Opaque([0; 128]);
        opaque.set(0, words);
        ContextParams::recognize(opaque)
    }

    #[test]
    fn fields_are_found_by_their_defaults() {
        let params = recognize(&defaults()).unwrap();
        assert_eq!(
            (params.threads, params.pooling, params.flash_attention_type, params.callback),
            (5, 9, Some(11), 20)
        );
    }

    #[test]
    fn a_new_field_among_those_that_epdiff_sets_is_refused() {
        for (place, value) in (9..defaults().len()).flat_map(|place| [(place, 0), (place, 1), (place, UNSPECIFIED)]) {
            let mut words = defaults();
            words.insert(place, value);
            assert!(recognize(&words).is_err(), "{value} at word {place}");
        }
    }
}
