//! Reading and writing files the same way everywhere, and where the cache is.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub const MIB: u64 = 1 << 20;

/// Reads text in UTF-8, or in whatever a byte-order mark announces.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than the limit of {} MiB", path.display(), limit / MIB);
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
    let hash = || -> std::io::Result<String> {
        let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(hex::encode(hasher.finalize())),
                count => hasher.update(&buffer[..count]),
            }
        }
    };
    hash().with_context(|| format!("cannot read {}", path.display()))
}

pub fn cache_root() -> Result<PathBuf> {
    Ok(match std::env::var_os("EPDIFF_CACHE").filter(|root| !root.is_empty()) {
        Some(root) => std::path::absolute(root)?,
        None => dirs::cache_dir().context("this user has no cache folder; set EPDIFF_CACHE")?.join("epdiff"),
    })
}

/// Every folder that epdiff makes in the cache, and what it holds. `EPDIFF_CACHE` may hold other things too.
pub const CACHE_SECTIONS: [(&str, &str); 8] = [
    ("runtimes", "runtimes and drivers"),
    ("built", "graphs built from checkpoints"),
    ("references", "references of `check`"),
    ("bundles", "unpacked bundles"),
    ("catalog", "the built-in catalog"),
    ("probes", "what providers said of themselves"),
    ("scratch", "files of runs in progress"),
    ("locks", "locks"),
];

/// A folder of the cache, created if it is missing.
pub fn cache(section: &str) -> Result<PathBuf> {
    debug_assert!(CACHE_SECTIONS.iter().any(|(name, _)| section.starts_with(name)));
    let folder = cache_root()?.join(section);
    fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create the cache at {}; set EPDIFF_CACHE", folder.display()))?;
    Ok(folder)
}

/// Waits for a lock that all epdiff processes share. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(cache("locks")?.join(&sha256(name.as_bytes())[..16]))?;
    file.lock().with_context(|| format!("cannot lock {name}"))?;
    Ok(file)
}

/// Fills `folder` unless it exists. It appears whole or not at all.
pub fn fill_once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _lock = lock(&folder.to_string_lossy())?;
    if !folder.exists() {
        let draft = tempfile::tempdir_in(cache("scratch")?)?;
        let content = draft.path().join("content");
        fs::create_dir(&content)?;
        fill(&content)?;
        fs::rename(content, folder)?;
    }
    Ok(())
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

/// Makes room for `bytes` more among the models that epdiff has built, dropping the oldest past the limit.
pub fn make_room(bytes: u64) -> Result<()> {
    const DEFAULT_LIMIT_GB: u64 = 50;
    let limit = std::env::var("EPDIFF_CACHE_LIMIT_GB")
        .map_or(Ok(DEFAULT_LIMIT_GB), |limit| limit.parse())
        .context("EPDIFF_CACHE_LIMIT_GB is not a whole number")?;
    let (folder, mut built) = (cache("built")?, Vec::new());
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let size = size_of_folder(&path);
        built.push((std::cmp::Reverse(path.metadata()?.modified()?), size, path));
    }
    built.sort();
    let mut total = bytes;
    for (_, size, path) in built {
        total += size;
        if total > limit.saturating_mul(1_000_000_000) {
            fs::remove_dir_all(path)?;
        }
    }
    let disks = sysinfo::Disks::new_with_refreshed_list()?;
    let disk = disks
        .iter()
        .filter(|disk| folder.starts_with(disk.mount_point()))
        .max_by_key(|disk| disk.mount_point().as_os_str().len());
    let free = disk.map_or(u64::MAX, sysinfo::Disk::available_space);
    ensure!(
        bytes <= free,
        "it needs {} MiB in {}, and {} MiB is free; EPDIFF_CACHE moves the cache",
        bytes / MIB,
        folder.display(),
        free / MIB
    );
    Ok(())
}
