//! Reading and writing files the same way everywhere.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub const MIB: u64 = 1 << 20;

/// Reads text in UTF-8, or in whatever a byte-order mark announces.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let too_large = || format!("{} is larger than the limit of {} MiB", path.display(), limit / MIB);
    let size = path.metadata().with_context(unreadable)?.len();
    ensure!(size <= limit, too_large());
    // A pipe has no size.
    let mut bytes = Vec::with_capacity(size as usize);
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}

pub fn read_json<T: DeserializeOwned>(path: &Path, limit: u64) -> Result<T> {
    serde_json::from_str(&read_text(path, limit)?).with_context(|| format!("{} is not valid", path.display()))
}

/// JSON with a `format`. That is read first, so that a newer file is called so, and not damaged.
pub fn parse_versioned<T: DeserializeOwned>(json: &[u8], newest: u32) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Header {
        format: u32,
    }
    let Header { format } = serde_json::from_slice(json)?;
    ensure!((1..=newest).contains(&format), NewerFormat(format));
    Ok(serde_json::from_slice(json)?)
}

#[derive(Debug)]
pub struct NewerFormat(u32);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it has format {}, which needs a newer epdiff", self.0)
    }
}

/// Replaces a file in one step, so that a kill or a full disk leaves the old one whole.
pub fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it is not a file name")?;
        fs::create_dir_all(folder)?;
        // Opened by hand because a temporary file is private by default, and this one stays.
        let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        let mut writer = BufWriter::new(draft.as_file());
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |writer| Ok(writer.write_all(content.as_ref())?))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    replace(path, |writer| {
        serde_json::to_writer_pretty(&mut *writer, value)?;
        Ok(writeln!(writer)?)
    })
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    read_in_parts(path, |part| hasher.update(part))?;
    Ok(hex::encode(hasher.finalize()))
}

/// Several times quicker than a hash, where only damage is looked for.
pub fn crc32_of_file(path: &Path) -> Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    read_in_parts(path, |part| hasher.update(part))?;
    Ok(hasher.finalize())
}

fn read_in_parts(path: &Path, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut read = || -> std::io::Result<()> {
        let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
        while !file.fill_buf()?.is_empty() {
            take(file.buffer());
            file.consume(file.buffer().len());
        }
        Ok(())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The files below `root` in order of name, leaving out what is hidden or what `enter` refuses.
pub fn walk(root: &Path, enter: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !name.starts_with('.') && enter(&name)
    };
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        paths.push(entry?.path().to_owned());
    }
    paths.retain(|path| path.is_file());
    Ok(paths)
}

/// The bytes of the files below `root`, links aside.
pub fn size_of_folder(root: &Path) -> u64 {
    let entries =
        walkdir::WalkDir::new(root).into_iter().filter_map(|entry| entry.ok()?.path().symlink_metadata().ok());
    entries.filter(fs::Metadata::is_file).map(|about| about.len()).sum()
}

/// A path relative to the current folder if it is inside that, for messages.
pub fn shortest(path: &Path) -> PathBuf {
    let here = std::env::current_dir().and_then(fs::canonicalize).unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).into()
}

/// The way from `root` down to `path`, spelled the same on every system.
pub fn name_below(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace('\\', "/")
}
