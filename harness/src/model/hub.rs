//! Fetches one model of a Hugging Face repository into the standard cache.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use super::checkpoint::Checkpoint;
use super::choose::{Listed, belongs_to, choose};
use super::config::{self, Config};
use crate::files::{self, MIB};
use crate::terms::Network;

const COMPANIONS: [&str; 5] =
    [config::GENAI, config::TRANSFORMERS, "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];

/// `owner/name[/folder or file][@revision]`
#[derive(Clone, Debug, PartialEq)]
pub struct HubId {
    repository: String,
    inside: String,
    revision: String,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Listed>,
}

impl std::str::FromStr for HubId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, revision) = text.split_once('@').unwrap_or((text, "main"));
        let parts: Vec<&str> = path.trim_end_matches('/').split('/').collect();
        let is_name = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            parts.len() >= 2 && parts.iter().copied().chain(revision.split('/')).all(is_name),
            "`{text}` is not a hub id such as owner/name/folder@revision"
        );
        Ok(Self { repository: parts[..2].join("/"), inside: parts[2..].join("/"), revision: revision.into() })
    }
}

impl std::fmt::Display for HubId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}@{}", format!("{}/{}", self.repository, self.inside).trim_end_matches('/'), self.revision)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> Result<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or(dirs::home_dir().map(|home| home.join(".cache")));
    variable("HF_HOME")
        .map(PathBuf::from)
        .or(cache.map(|cache| cache.join("huggingface")))
        .context("this user has no home; set HF_HOME")
}

impl HubId {
    /// Returns the model's file, and the id of exactly that file at exactly that commit.
    pub fn fetch(&self, network: Network) -> Result<(PathBuf, Self)> {
        let online = network == Network::Allowed
            && variable("HF_HUB_OFFLINE").is_none_or(|value| matches!(&*value.to_lowercase(), "0" | "false"));
        let root =
            variable("HF_HUB_CACHE").map_or_else(|| home().map(|home| home.join("hub")), |cache| Ok(cache.into()))?;
        let root = root.join(format!("models--{}", self.repository.replace('/', "--")));
        let Listing { sha, siblings } = self.listing(&root, online)?;
        let is_plain = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_plain(&sha) && siblings.iter().all(|file| is_plain(&file.path)),
            "the hub lists a path that leaves the repository"
        );

        let inside: Vec<Listed> = siblings
            .iter()
            .filter(|file| {
                Path::new(&file.path).starts_with(&self.inside)
                    || belongs_to(&self.inside, &file.path) && self.inside.contains('.')
            })
            .cloned()
            .collect();
        ensure!(!inside.is_empty(), "{} has no `{}`", self.repository, self.inside);
        let model = choose(&self.repository, &inside)?;
        let is_companion = |path: &Path| {
            COMPANIONS.iter().any(|name| path.ends_with(name))
                && path.parent().is_some_and(|folder| Path::new(model).starts_with(folder))
        };
        let folder = root.join("snapshots").join(&sha);
        let mut needed: Vec<_> = siblings
            .iter()
            .filter(|file| is_companion(Path::new(&file.path)) || belongs_to(model, &file.path))
            .collect();
        needed.sort_by_key(|file| belongs_to(model, &file.path));
        for file in needed.into_iter().filter(|file| !folder.join(&file.path).exists()) {
            ensure!(online, "{}/{} is not in the cache, and epdiff is offline", self.repository, file.path);
            if belongs_to(model, &file.path) {
                // The small files came first, so that an unsupported model is refused before the large ones.
                refuse_unsupported(&folder.join(model))?;
            }
            self.download(&sha, file, &folder.join(&file.path))?;
        }
        Ok((folder.join(model), Self { repository: self.repository.clone(), inside: model.into(), revision: sha }))
    }

    /// A commit's listing never changes, so only a branch is asked for again.
    fn listing(&self, root: &Path, online: bool) -> Result<Listing> {
        let kept = |commit: &str| root.join("epdiff").join(format!("{commit}.json"));
        let reference = root.join("refs").join(&self.revision);
        let commit = if online {
            self.revision.clone()
        } else {
            std::fs::read_to_string(&reference).unwrap_or(self.revision.clone())
        };
        if kept(&commit).exists() {
            return files::read_json(&kept(&commit), 64 * MIB);
        }
        if !online {
            let folder = root.join("snapshots").join(&commit);
            ensure!(folder.exists(), "{self} is not in the cache, and epdiff is offline");
            return Ok(Listing { sha: commit, siblings: super::choose::list(&folder)? });
        }
        let reply = self.get(&format!(
            "api/models/{}/revision/{}?blobs=true",
            self.repository,
            self.revision.replace('/', "%2F")
        ))?;
        let listing: Listing =
            serde_json::from_reader(reply.into_reader()).context("the hub's listing is not valid")?;
        ensure!(listing.sha.chars().all(|c| c.is_ascii_hexdigit()), "the hub's listing names no commit");
        files::write_json(&kept(&listing.sha), &listing)?;
        if listing.sha != self.revision {
            files::replace(&reference, |file| Ok(std::io::Write::write_all(file, listing.sha.as_bytes())?))?;
        }
        Ok(listing)
    }

    fn download(&self, commit: &str, file: &Listed, to: &Path) -> Result<()> {
        let body = self.get(&format!("{}/resolve/{commit}/{}", self.repository, file.path.replace(' ', "%20")))?;
        let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {msg}")?;
        let progress = ProgressBar::new(body.content_length().or(file.size).unwrap_or(0))
            .with_style(style)
            .with_message(file.path.escape_debug().to_string());
        let written = files::replace(to, |writer| {
            Ok(std::io::copy(&mut progress.wrap_read(body.into_reader()), writer).map(drop)?)
        });
        progress.finish_and_clear();
        written
    }

    fn get(&self, path: &str) -> Result<ureq::Body> {
        let provider = if cfg!(windows) { TlsProvider::NativeTls } else { TlsProvider::Rustls };
        let tls = TlsConfig::builder().provider(provider).root_certs(RootCerts::PlatformVerifier).build();
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_connect(Some(std::time::Duration::from_secs(30)))
            .build()
            .new_agent();
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let mut request = agent.get(format!("{}/{path}", endpoint.trim_end_matches('/')));
        if let Some(token) = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(home().ok()?.join("token")).ok()) {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        match request.call() {
            Ok(reply) => Ok(reply.into_body()),
            Err(ureq::Error::StatusCode(401 | 403 | 404)) => bail!("the hub has no {self}, or it needs HF_TOKEN"),
            Err(error) => Err(error).with_context(|| format!("cannot fetch {self}")),
        }
    }
}

/// Whatever the configs beside a model, or above it, already rule out.
fn refuse_unsupported(model: &Path) -> Result<()> {
    let mut folders = model.ancestors().skip(1).take(2);
    match model.extension().and_then(|extension| extension.to_str()) {
        Some("safetensors") => folders.take(1).try_for_each(|folder| Checkpoint::open(folder).map(drop)),
        Some("onnx") => folders.try_for_each(|folder| Config::read(folder).map(drop)),
        _ => Ok(()),
    }
}
