//! Text to tokens and back from the pieces that a GGUF lists.
//!
//! A snapshot must not depend on the build under test, so llama.cpp's own tokenizer is not used.
//! Taking the longest piece spells the same text, though not always in the same tokens.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::Header;
use super::container::Value;
use crate::model::tokenizer::byte_symbols;

/// `tokenizer.ggml.token_type` of a piece that is spelled like `<0x0A>`.
const BYTE_PIECE: usize = 6;

pub struct Vocabulary {
    /// The bytes that each token stands for. Empty for a file that lists no pieces.
    pieces: Vec<Vec<u8>>,
    tokens: HashMap<Vec<u8>, u32>,
    longest: usize,
}

impl Vocabulary {
    pub(super) fn new(header: &Header) -> Self {
        let byte_level = (header.text("tokenizer.ggml.model") == Some("gpt2"))
            .then(|| HashMap::<_, u8>::from_iter(byte_symbols().zip(0..=u8::MAX)));
        let kinds = header.list("tokenizer.ggml.token_type");
        let is_byte = |token: usize| kinds.get(token).and_then(Value::count) == Some(BYTE_PIECE);
        let spell = |(token, piece): (usize, &Value)| {
            let piece = String::from_utf8_lossy(piece.text().unwrap_or_default());
            let bytes = match &byte_level {
                Some(bytes) => piece.chars().map(|symbol| bytes.get(&symbol).copied()).collect(),
                None if is_byte(token) => piece.get(3..5).and_then(|digits| hex::decode(digits).ok()),
                None => Some(piece.replace('\u{2581}', " ").into()),
            };
            bytes.unwrap_or_else(|| piece.as_bytes().into())
        };
        let pieces: Vec<Vec<u8>> = header.list("tokenizer.ggml.tokens").iter().enumerate().map(spell).collect();
        let mut order: Vec<usize> = (0..pieces.len()).collect();
        // Of two tokens for the same bytes the later one stays, and a single byte is the last resort.
        order.sort_by_key(|token| !is_byte(*token));
        Self {
            tokens: order.into_iter().map(|token| (pieces[token].clone(), token as u32)).collect(),
            longest: pieces.iter().map(Vec::len).max().unwrap_or(0),
            pieces,
        }
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let mut lengths = (1..=self.longest.min(rest.len())).rev();
            let found = lengths.find_map(|length| Some((length, *self.tokens.get(&rest[..length])?)));
            let (length, token) = found.with_context(|| {
                format!("the model has no token for byte {} of the prompt; give `tokens`", text.len() - rest.len())
            })?;
            tokens.push(token);
            rest = &rest[length..];
        }
        Ok(tokens)
    }

    pub fn decode(&self, tokens: &[u32]) -> String {
        let piece = |token: &u32| self.pieces.get(*token as usize).cloned().unwrap_or(format!("<{token}>").into());
        String::from_utf8_lossy(&tokens.iter().flat_map(piece).collect::<Vec<_>>()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vocabulary(model: &str, pieces: &[(&str, usize)]) -> Vocabulary {
        let metadata = [
            ("tokenizer.ggml.model", model.into()),
            ("tokenizer.ggml.tokens", Value::List(pieces.iter().map(|(piece, _)| (*piece).into()).collect())),
            ("tokenizer.ggml.token_type", Value::List(pieces.iter().map(|(_, kind)| (*kind).into()).collect())),
        ];
        Vocabulary::new(&Header { metadata: metadata.map(|(key, value)| (key.into(), value)).into(), tensors: vec![] })
    }

    #[test]
    fn byte_level_pieces_spell_spaces_and_the_longest_wins() {
        let vocabulary = vocabulary("gpt2", &[("a", 1), ("\u{120}", 1), ("\u{120}a", 1), ("\u{10a}", 1)]);
        assert_eq!(vocabulary.encode("a a \n").unwrap(), [0, 2, 1, 3]);
        assert_eq!(vocabulary.decode(&[0, 2, 9]), "a a<9>");
        assert!(vocabulary.encode("ab").unwrap_err().to_string().contains("byte 1"));
    }

    #[test]
    fn sentence_pieces_come_before_single_bytes() {
        let vocabulary = vocabulary("llama", &[("a", 1), ("\u{2581}a", 1), ("<0x61>", 6), ("<0x0A>", 6)]);
        assert_eq!(vocabulary.encode("a a\n").unwrap(), [0, 1, 3]);
    }
}
