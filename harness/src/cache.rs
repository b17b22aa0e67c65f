//! The folder that every epdiff process of a user shares: its sections, its locks, and entries that are whole or absent.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::files::{self, MIB};

/// Lists an entry's files with their CRC-32. No bundle may have a file of this name.
const SEAL: &str = "epdiff+seal.json";
/// It is swept, so it must not be a folder of the user's own.
pub const SCRATCH: &str = "epdiff-scratch";
/// What has lain there this long was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn root() -> Result<PathBuf> {
    Ok(match std::env::var_os("EPDIFF_CACHE").filter(|root| !root.is_empty()) {
        Some(root) => std::path::absolute(root)?,
        None => dirs::cache_dir().context("this user has no cache folder; set EPDIFF_CACHE")?.join("epdiff"),
    })
}

/// Every folder that epdiff makes in the cache, and what it holds. `EPDIFF_CACHE` may hold other things too.
pub const SECTIONS: [(&str, &str); 8] = [
    ("runtimes", "runtimes and drivers"),
    ("built", "graphs built from checkpoints"),
    ("references", "references of `check`"),
    ("bundles", "unpacked bundles"),
    ("catalog", "the built-in catalog"),
    ("probes", "what providers said of themselves"),
    (SCRATCH, "files of runs in progress"),
    ("locks", "locks"),
];

/// A folder of the cache, created if it is missing.
pub fn section(name: &str) -> Result<PathBuf> {
    debug_assert!(SECTIONS.iter().any(|(known, _)| name.starts_with(known)));
    let folder = root()?.join(name);
    fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create the cache at {}; set EPDIFF_CACHE", folder.display()))?;
    Ok(folder)
}

/// A folder that is removed when it is dropped.
pub fn scratch() -> Result<TempDir> {
    static SWEEP: Once = Once::new();
    let folder = section(SCRATCH)?;
    SWEEP.call_once(|| {
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| age(entry) > Some(ABANDONED)).for_each(|entry| _ = fs::remove_dir_all(entry.path()));
    });
    Ok(tempfile::tempdir_in(folder)?)
}

fn lock_file(name: &str) -> Result<File> {
    Ok(File::create(section("locks")?.join(&files::sha256(name.as_bytes())[..16]))?)
}

/// Waits for a lock that all epdiff processes share. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    let file = lock_file(name)?;
    file.lock().with_context(|| format!("cannot lock {name}"))?;
    Ok(file)
}

/// Like `lock`, but others may hold it in this way too.
pub fn lock_shared(name: &str) -> Result<File> {
    let file = lock_file(name)?;
    file.lock_shared().with_context(|| format!("cannot lock {name}"))?;
    Ok(file)
}

/// By its place in the cache, which containers may mount at different paths.
pub fn lock_entry(path: &Path) -> Result<File> {
    lock(&path.strip_prefix(root()?)?.to_string_lossy())
}

/// Fills `folder` unless it is there and undamaged. It appears whole or not at all.
pub fn fill_once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _lock = lock_entry(folder)?;
    if folder.exists() {
        let Err(damage) = check(folder) else { return Ok(()) };
        eprintln!("{damage}, so it is made anew");
    }
    let draft = scratch()?;
    let content = draft.path().join("content");
    fs::create_dir(&content)?;
    fill(&content)?;
    seal(&content)?;
    if folder.exists() {
        fs::rename(folder, draft.path().join("damaged"))?;
    }
    Ok(fs::rename(content, folder)?)
}

fn seal(folder: &Path) -> Result<()> {
    let mut sums = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.path().to_owned();
        if path.symlink_metadata()?.is_file() {
            sums.insert(files::name_below(folder, &path), files::crc32_of_file(&path)?);
        }
    }
    files::write_json(&folder.join(SEAL), &sums)
}

/// Fails unless each file is as `fill_once` left it.
pub fn check(folder: &Path) -> Result<()> {
    let damaged = |name: &str| format!("{} is damaged or missing", folder.join(name).display());
    let sums: BTreeMap<String, u32> = files::read_json(&folder.join(SEAL), 64 * MIB).with_context(|| damaged(SEAL))?;
    for (name, sum) in sums {
        ensure!(files::crc32_of_file(&folder.join(&name)).ok() == Some(sum), damaged(&name));
    }
    Ok(())
}

fn users_of(built: &Path) -> String {
    format!("users of {}", built.file_name().unwrap_or_default().display())
}

/// Keeps `make_room` from dropping a built model for as long as this process lives.
pub fn keep(built: &Path) -> Result<()> {
    lock_shared(&users_of(built)).map(std::mem::forget)
}

/// Makes room for `bytes` more among the models that epdiff has built, dropping the oldest idle ones past the limit.
pub fn make_room(bytes: u64) -> Result<()> {
    const DEFAULT_LIMIT_GB: u64 = 50;
    let limit = std::env::var("EPDIFF_CACHE_LIMIT_GB")
        .map_or(Ok(DEFAULT_LIMIT_GB), |limit| limit.parse())
        .context("EPDIFF_CACHE_LIMIT_GB is not a whole number")?;
    let (folder, mut built) = (section("built")?, Vec::new());
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let size = files::size_of_folder(&path);
        built.push((std::cmp::Reverse(path.metadata()?.modified()?), size, path));
    }
    built.sort();
    let mut total = bytes;
    for (_, size, path) in built {
        total += size;
        let users = lock_file(&users_of(&path))?;
        if total > limit.saturating_mul(1_000_000_000) && path.join(SEAL).exists() && users.try_lock().is_ok() {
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
