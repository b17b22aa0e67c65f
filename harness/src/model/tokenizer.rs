//! Text to tokens and back, with nothing added, padded or cut.

use anyhow::{Context, Result, anyhow};
use tokenizers::{DecodeOptions, EncodeOptions, Override};

use super::gguf::Vocabulary;

pub struct Tokenizer(Kind);

enum Kind {
    Json(Box<tokenizers::Tokenizer>),
    Gguf(Vocabulary),
}

impl From<Vocabulary> for Tokenizer {
    fn from(vocabulary: Vocabulary) -> Self {
        Self(Kind::Gguf(vocabulary))
    }
}

impl Tokenizer {
    pub fn from_json(json: &str) -> Result<Self> {
        tokenizers::from_str(json)
            .map(|tokenizer| Self(Kind::Json(Box::new(tokenizer))))
            .map_err(|error| anyhow!(error))
    }

    /// Like GenAI, adds no special tokens; a prompt may spell them out.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let tokenizer = match &self.0 {
            Kind::Json(tokenizer) => tokenizer,
            Kind::Gguf(vocabulary) => return vocabulary.encode(text),
        };
        let mut options = EncodeOptions::default();
        (options.add_special_tokens, options.padding, options.truncation) = (false, Override::Off, Override::Off);
        let encodings = tokenizer.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings.first().context("the tokenizer returned nothing")?.ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        match &self.0 {
            Kind::Json(tokenizer) => {
                tokenizer.decode(tokens, &DecodeOptions::keep_specials()).map_err(|error| anyhow!(error))
            }
            Kind::Gguf(vocabulary) => Ok(vocabulary.decode(tokens)),
        }
    }
}

/// For each byte in order. Byte-level BPE shows one that does not print as the next free character from U+0100.
pub(super) fn byte_symbols() -> impl Iterator<Item = char> {
    let mut spare = '\u{100}'..;
    (0..=u8::MAX).filter_map(move |byte| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => Some(byte.into()),
        _ => spare.next(),
    })
}
