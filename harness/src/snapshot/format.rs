//! A case's snapshot file. It is keyed by what decides the numbers: the logical model and the tokens.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Expected;
use crate::digest::{Packed, ReferenceRow, Top};
use crate::files::{self, MIB, NewerFormat};
use crate::model::Identity;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    format: u32,
    pub(super) streams: Vec<Stream>,
}

/// Prompts that are prefixes of one another and have the same rows, stored once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stream {
    pub model: Identity,
    /// What computed the rows.
    pub source: String,
    pub logits_width: usize,
    pub hidden_width: usize,
    #[serde(flatten)]
    pub rows: Rows,
    pub continuations: Vec<Continuation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rows {
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub logits: Packed<ReferenceRow>,
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub hidden: Packed<ReferenceRow>,
}

/// What follows one prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Continuation {
    pub prompt_length: usize,
    pub prompt_hash: String,
    /// The greedy choice after the prompt and after each decoded token.
    pub tokens: Vec<u32>,
    /// Of those and of the stream's widths. Damage to any other plain field only makes the snapshot stale.
    pub checksum: u32,
    pub text: String,
    pub tops: Packed<Top>,
    #[serde(flatten)]
    pub rows: Rows,
    /// The mean of the prompt's embeddings.
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub mean: Packed<ReferenceRow>,
}

/// What one sequence of a variant needs of a snapshot.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub model: Identity,
    pub prompt: Vec<u32>,
    pub decode: usize,
    pub hidden: bool,
}

pub(super) fn prompt_hash(prompt: &[u32]) -> String {
    files::sha256(bytemuck::cast_slice(prompt))[..16].into()
}

pub(super) fn checksum(widths: [usize; 2], tokens: &[u32]) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(&[&widths.map(|width| width as u32), tokens].concat()))
}

impl Default for Snapshot {
    fn default() -> Self {
        Self { format: FORMAT, streams: Vec::new() }
    }
}

impl Snapshot {
    /// A file that does not exist is a snapshot of nothing.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let damaged = || format!("{} is damaged; restore it, or delete it and record again", path.display());
        let text = files::read_text(path, 1024 * MIB)?;
        let snapshot: Self = files::parse_versioned(text.as_bytes(), FORMAT).map_err(|error| {
            let context = if error.is::<NewerFormat>() { path.display().to_string() } else { damaged() };
            error.context(context)
        })?;
        ensure!(snapshot.streams.iter().all(Stream::is_whole), damaged());
        Ok(snapshot)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_json(path, self)
    }

    /// The indices of the stream and the continuation that serve `want`.
    pub(super) fn find(&self, want: &Want) -> Option<(usize, usize)> {
        let hash = prompt_hash(&want.prompt);
        let serves = |run: &Continuation| {
            run.prompt_length == want.prompt.len() && run.prompt_hash == hash && run.rows.count() >= want.decode
        };
        let streams = self
            .streams
            .iter()
            .enumerate()
            .filter(|(_, stream)| stream.model == want.model && (!want.hidden || !stream.rows.hidden.is_empty()));
        streams.into_iter().find_map(|(index, stream)| Some((index, stream.continuations.iter().position(serves)?)))
    }

    /// Only what serves these.
    pub fn only(mut self, wants: &[Want]) -> Self {
        let used: std::collections::BTreeSet<_> = wants.iter().filter_map(|want| self.find(want)).collect();
        for (index, stream) in self.streams.iter_mut().enumerate() {
            let mut runs = 0..;
            stream.continuations.retain(|_| runs.next().is_some_and(|run| used.contains(&(index, run))));
            let longest = stream.continuations.iter().map(|run| run.prompt_length).max().unwrap_or(0);
            [&mut stream.rows.logits, &mut stream.rows.hidden].into_iter().for_each(|rows| rows.0.truncate(longest));
        }
        self.streams.retain(|stream| !stream.continuations.is_empty());
        self
    }

    /// The reference for `want`, or what has changed since the snapshot was recorded.
    pub fn expected(&self, want: &Want) -> Result<Expected, String> {
        let (stream, run) = self.find(want).ok_or_else(|| self.what_changed(want))?;
        Ok(self.streams[stream].expected(run, want.decode))
    }

    fn what_changed(&self, want: &Want) -> String {
        let changes = |stream: &Stream| {
            let names: std::collections::BTreeSet<&String> = stream.model.keys().chain(want.model.keys()).collect();
            let show = |model: &Identity, name: &str| {
                model.get(name).map_or("the default".into(), |value| format!("{value:.16}"))
            };
            let changed = names.into_iter().filter(|name| stream.model.get(*name) != want.model.get(*name));
            changed
                .map(|name| format!("{name} was {} and is {}", show(&stream.model, name), show(&want.model, name)))
                .collect::<Vec<_>>()
        };
        let Some(changes) = self.streams.iter().map(changes).min_by_key(Vec::len) else {
            return "it has not been recorded".into();
        };
        let (length, hash) = (want.prompt.len(), prompt_hash(&want.prompt));
        let runs =
            self.streams.iter().filter(|stream| stream.model == want.model).flat_map(|stream| &stream.continuations);
        let runs: Vec<_> = runs.filter(|run| run.prompt_length == length).collect();
        match runs.iter().filter(|run| run.prompt_hash == hash).map(|run| run.rows.count()).max() {
            _ if !changes.is_empty() => format!("the model changed: {}", changes.join(", ")),
            None if runs.is_empty() => format!("it has no prompt of {length} tokens"),
            None => format!("its prompt of {length} tokens is another one"),
            Some(decoded) if decoded < want.decode => format!("it has {decoded} decoded tokens, not {}", want.decode),
            Some(_) => "it has no embeddings".into(),
        }
    }
}

impl Stream {
    pub fn expected(&self, continuation: usize, decode: usize) -> Expected {
        let run = &self.continuations[continuation];
        let join = |prompt: &[ReferenceRow], decoded: &[ReferenceRow]| {
            prompt.iter().take(run.prompt_length).chain(decoded.iter().take(decode)).copied().collect()
        };
        Expected {
            prompt_length: run.prompt_length,
            forced: run.tokens[..decode].into(),
            tops: run.tops.iter().take(decode + 1).copied().collect(),
            logits: join(&self.rows.logits, &run.rows.logits),
            hidden: join(&self.rows.hidden, &run.rows.hidden),
            mean: run.mean.first().copied(),
            widths: [self.logits_width, self.hidden_width],
        }
    }

    /// An encoder may have no logits, and then decodes nothing.
    fn is_whole(&self) -> bool {
        let [has_logits, has_hidden] = [&self.rows.logits, &self.rows.hidden].map(|rows| usize::from(!rows.is_empty()));
        let is_even = |rows: &Rows| {
            [rows.logits.len(), rows.hidden.len()] == [has_logits, has_hidden].map(|has| has * rows.count())
        };
        let is_whole = |run: &Continuation| {
            let choices = run.rows.count() + has_logits;
            (1..=self.rows.count()).contains(&run.prompt_length)
                && run.checksum == checksum([self.logits_width, self.hidden_width], &run.tokens)
                && is_even(&run.rows)
                && [run.tokens.len(), run.tops.len(), run.mean.len()] == [choices, choices, has_hidden]
        };
        is_even(&self.rows) && self.continuations.iter().all(is_whole)
    }
}

impl Rows {
    fn count(&self) -> usize {
        self.logits.len().max(self.hidden.len())
    }
}
