//! Text to tokens and back, with nothing added, padded or cut.

use anyhow::{Context, Result, anyhow};
use tokenizers::{DecodeOptions, EncodeOptions, Override};

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn from_json(json: &str) -> Result<Self> {
        tokenizers::from_str(json).map(Self).map_err(|error| anyhow!(error))
    }

    /// Like GenAI, adds no special tokens; a prompt may spell them out.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        (options.add_special_tokens, options.padding, options.truncation) = (false, Override::Off, Override::Off);
        let encodings = self.0.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings.first().context("the tokenizer returned nothing")?.ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.decode(tokens, &DecodeOptions::keep_specials()).map_err(|error| anyhow!(error))
    }
}
