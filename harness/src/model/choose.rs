//! Which model is meant, where a folder or a repository holds several.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::config::{self, Config};
use crate::files;

/// Whether a word of the path marks the model as narrowed, quantised or optimised, as `fp16`, `Q4_K` and `O2` do.
fn is_narrowed(path: &str) -> bool {
    const STARTS: [&str; 6] = ["quant", "qdq", "awq", "gptq", "optimized", "optimised"];
    const BEFORE_A_DIGIT: [&str; 10] = ["fp", "mxfp", "int", "uint", "qint", "quint", "bnb", "q", "iq", "tq"];
    let path = path.to_lowercase();
    let is_mark = |word: &str| {
        let letters = word.find(|c: char| c.is_ascii_digit()).map(|digit| &word[..digit]);
        STARTS.iter().any(|start| word.starts_with(start))
            || word == "q"
            || letters == Some("w") && word.contains('a')
            || letters == Some("") && word.ends_with("bit") && word != "32bit"
            // A GGUF in f16 is the unquantised one.
            || word == "f16" && path.ends_with(".onnx")
            || word != "fp32" && letters.is_some_and(|letters| BEFORE_A_DIGIT.contains(&letters))
    };
    path.split(|c: char| !c.is_alphanumeric()).any(is_mark)
        || (1..=4).any(|level| path.ends_with(&format!("_o{level}.onnx")))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// Relative, with `/` between its parts.
    #[serde(rename = "rfilename")]
    pub path: String,
    pub size: Option<u64>,
}

/// Whether `path` is the graph, or holds weights of it.
pub fn belongs_to(model: &str, path: &str) -> bool {
    match model.strip_suffix(".safetensors") {
        Some(_) => path.ends_with(".safetensors") && Path::new(path).parent() == Path::new(model).parent(),
        None => path.starts_with(model),
    }
}

/// The only model, or else the only export that is not quantised. A checkpoint is taken only where it is alone,
/// since the exports beside it are what people run.
pub fn choose<'a>(place: &str, files: &'a [Listed]) -> Result<&'a str> {
    let paths = || files.iter().map(|file| &*file.path);
    let has_merged = paths().any(|path| path.contains("_merged"));
    // A merged decoder stands for the two that it was made of.
    let is_half = |path: &str| {
        path.contains("decoder_with_past_model")
            || has_merged && path.contains("decoder_model") && !path.contains("_merged")
    };
    let exports: Vec<&str> =
        paths().filter(|path| (path.ends_with(".onnx") || path.ends_with(".gguf")) && !is_half(path)).collect();
    let mut names = exports.iter().filter_map(|path| path.rsplit('/').next());
    ensure!(
        !names.any(|name| name.starts_with("encoder_model") || name.starts_with("vision_")),
        "{place} is a multimodal or an encoder-decoder model, which is not supported"
    );
    let whole: Vec<&str> = exports.iter().copied().filter(|path| !is_narrowed(path)).collect();
    let checkpoint = paths().filter(|path| path.ends_with(".safetensors")).min_by_key(|path| path.matches('/').count());
    match (&exports[..], &whole[..], checkpoint) {
        ([], _, None) => bail!("{place} holds no .onnx, .gguf or .safetensors file"),
        ([], _, Some(only)) | (&[only], _, None) | (_, &[only], _) => Ok(only),
        _ => {
            let size = |model: &str| {
                files.iter().filter(|file| belongs_to(model, &file.path)).map(|file| file.size).sum::<Option<u64>>()
            };
            let line = |model: &&str| {
                format!(
                    "\n  {place}/{model}{}",
                    size(model).map(|size| format!("  {}", indicatif::HumanBytes(size))).unwrap_or_default()
                )
            };
            bail!(
                "{place} holds several models; name one:{}",
                exports.iter().chain(&checkpoint).map(line).collect::<String>()
            )
        }
    }
}

/// The file that stands for the model at `path`.
pub fn model_file(path: &Path) -> Result<PathBuf> {
    ensure!(path.exists(), "there is no model at {}", path.display());
    let is_config = [config::GENAI, config::TRANSFORMERS].iter().any(|name| path.ends_with(name));
    if path.is_file() && !is_config {
        return Ok(path.into());
    }
    let folder = if is_config { std::path::absolute(path)?.with_file_name("") } else { path.into() };
    if let Some(graph) = Config::read(&folder)?.graph {
        return Ok(folder.join(graph));
    }
    Ok(folder.join(choose(folder.to_string_lossy().trim_end_matches(['/', '\\']), &list(&folder)?)?))
}

pub fn list(folder: &Path) -> Result<Vec<Listed>> {
    let listed = |file: PathBuf| Listed {
        size: file.metadata().ok().map(|about| about.len()),
        path: files::name_below(folder, &file),
    };
    Ok(files::walk(folder, |_| true)?.into_iter().map(listed).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(paths: &str) -> Result<String> {
        let files: Vec<_> = paths.split(' ').map(|path| Listed { path: path.into(), size: Some(2048) }).collect();
        choose("here", &files).map(String::from)
    }

    #[test]
    fn the_one_unquantised_model_is_the_default() {
        assert_eq!(
            chosen("model.safetensors onnx/model_q4f16.onnx onnx/model.onnx onnx/model_O2.onnx").unwrap(),
            "onnx/model.onnx"
        );
        assert_eq!(
            chosen("decoder_model.onnx decoder_with_past_model.onnx decoder_model_merged.onnx").unwrap(),
            "decoder_model_merged.onnx"
        );
        assert_eq!(chosen("config.json model.safetensors").unwrap(), "model.safetensors");
    }

    #[test]
    fn only_whole_words_of_a_path_tell_what_a_model_is() {
        assert!(chosen("release_ort/model.onnx backup/model.onnx").is_err());
        assert!(chosen("model.safetensors int4/model.onnx").is_err());
        for narrowed in ["m-4bit/m.onnx", "m_f16.onnx", "m-TQ1_0.gguf", "m-w4a16.onnx", "awq/m.onnx", "m-MXFP4.gguf"] {
            assert!(chosen(&format!("model.safetensors {narrowed}")).is_err(), "{narrowed}");
        }
        assert_eq!(chosen("m-32bit.onnx m-int4.onnx").unwrap(), "m-32bit.onnx");
        assert_eq!(chosen("supervision_v2/model.onnx").unwrap(), "supervision_v2/model.onnx");
        assert_eq!(chosen("model_optimized.onnx model_qdq.onnx model.onnx").unwrap(), "model.onnx");
        assert_eq!(chosen("Marco-o1.onnx Marco-o1-q4.onnx").unwrap(), "Marco-o1.onnx");
        assert_eq!(chosen("m-IQ4_XS.gguf m-f16.gguf m.Q8_0.gguf").unwrap(), "m-f16.gguf");
        assert_eq!(chosen("m_qint8_arm64.onnx m_fp32.onnx m_fp16.onnx").unwrap(), "m_fp32.onnx");
    }

    #[test]
    fn several_are_listed_with_their_sizes() {
        let complaint = chosen("cpu-int4/model.onnx cpu-int4/model.onnx.data m-Q8_0.gguf").unwrap_err().to_string();
        assert!(
            complaint.ends_with("\n  here/cpu-int4/model.onnx  4.00 KiB\n  here/m-Q8_0.gguf  2.00 KiB"),
            "{complaint}"
        );
    }
}
