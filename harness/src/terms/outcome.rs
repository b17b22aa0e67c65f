//! What became of a trial. These types are report.json's vocabulary.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::value::choice;

choice!(Status {
    Pass = "pass",
    Fail = "fail",
    /// Failed as a known failure says it would.
    Known = "known",
    /// Listed as a known failure, but passed.
    Fixed = "fixed",
    Skipped = "skipped",
});

choice!(FailureKind {
    Mismatch = "mismatch",
    Text = "text",
    MissingOutput = "missing-output",
    NotFinite = "not-finite",
    Error = "error",
    Crash = "crash",
    Timeout = "timeout",
    Fallback = "fallback",
    OptionIgnored = "option-ignored",
    Unstable = "unstable",
});

choice!(OptionStatus {
    Read = "read",
    Refused = "refused",
    Ignored = "ignored",
    /// It was accepted, and nothing shows whether it was read.
    Unverified = "unverified",
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OptionResult {
    /// `PROVIDER.KEY`
    pub key: String,
    /// As the provider was given it.
    pub value: String,
    pub status: OptionStatus,
    /// What shows that.
    pub evidence: String,
}

/// What running a failed trial again in a fresh worker showed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rerun {
    /// Whether it failed in the same way, so that the input is at fault and not a used worker.
    pub repeats: bool,
    /// Jobs that the first worker had finished before this one.
    pub earlier_jobs: usize,
    /// Bytes by which that worker grew from its first job to its last finished one.
    pub memory_growth: i64,
}

choice!(Output { Logits = "logits", Embeddings = "embeddings" });
choice!(Phase { Prefill = "prefill", Decode = "decode" });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What is left of it without the numbers, which differ from trial to trial.
    pub fn gist(&self) -> (FailureKind, String) {
        match self.kind {
            FailureKind::Mismatch | FailureKind::Text => (FailureKind::Mismatch, String::new()),
            FailureKind::NotFinite | FailureKind::Timeout => (self.kind, String::new()),
            kind => {
                let step = self.message.split_once(": ").filter(|(step, _)| step.starts_with("feeding positions"));
                (kind, step.map_or(&*self.message, |(_, words)| words).replace(|c: char| c.is_ascii_digit(), ""))
            }
        }
    }

    /// Whether it shows without comparing a row.
    pub fn needs_no_reference(&self) -> bool {
        matches!(self.kind, FailureKind::Error | FailureKind::Crash | FailureKind::Timeout)
    }

    /// Whether the two probably have one cause.
    pub fn is_like(&self, other: &Self) -> bool {
        let ((kind, words), (other_kind, other_words)) = (self.gist(), other.gist());
        kind == other_kind && strsim::sorensen_dice(&words, &other_words) > 0.75
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Failure {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    pub name: String,
    pub case: String,
    pub provider: String,
    /// The label of the machine that ran it.
    #[serde(default)]
    pub machine: String,
    /// Its place in the plan of the whole run, whatever the shard.
    #[serde(default)]
    pub place: usize,
    /// The swept settings.
    pub settings: IndexMap<String, serde_json::Value>,
    /// The other settings that are not the model's defaults, less the prompt's text.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fixed: IndexMap<String, serde_json::Value>,
    #[serde(default)]
    pub lengths: Lengths,
    #[serde(flatten)]
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// The end of what the worker printed during a trial that failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub prompt: usize,
    pub per_call: usize,
    pub context: usize,
}

impl TrialResult {
    pub fn ran_on(&self, provider: &super::ProviderInfo) -> bool {
        (&self.provider, &self.machine) == (&provider.label, &provider.machine)
    }

    /// The middle of its name.
    pub fn variant(&self) -> &str {
        self.name.split("::").nth(1).unwrap_or_default()
    }

    /// Whether it should turn a run red.
    pub fn is_unexpected(&self) -> bool {
        matches!(self.verdict.status, Status::Fail | Status::Fixed) && !self.verdict.built_in
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Why it was skipped, or the reason of the known failure that covers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The arithmetic that the budget allows for, such as `f16+int8`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// The smallest error that would have failed, had every row had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules_out: Option<f32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<Texts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<OptionResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<Rerun>,
    /// For `fixed`: the entry is in the built-in catalog, where nobody can remove it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built_in: bool,
}

impl Verdict {
    pub fn new(status: Status) -> Self {
        let (failure, reason, class, rules_out, measurements, texts, placement, options, rerun) = Default::default();
        Self {
            status,
            failure,
            reason,
            class,
            rules_out,
            measurements,
            texts,
            placement,
            options,
            rerun,
            built_in: false,
        }
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(Status::Skipped) }
    }

    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::new(Status::Fail) }
    }

    pub fn kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }

    pub fn worst_error(&self) -> Option<f32> {
        self.measurements.iter().map(|measurement| measurement.worst_error).reduce(f32::max)
    }
}

/// How one output's rows in one phase compare with the reference. An error is the RMS difference
/// over a row, relative to the spread of the reference's row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub output: Output,
    pub phase: Phase,
    pub sequence: usize,
    pub rows: usize,
    pub median_error: f32,
    pub worst_error: f32,
    /// The median row's budget.
    pub budget: f32,
    /// How much of the allowance is used. Above 1 is a mismatch.
    pub load: f32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_bad_position: Option<usize>,
    /// The worst row of each stretch of positions.
    pub profile: Vec<RowError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowError {
    pub position: usize,
    pub error: f32,
    pub budget: f32,
}

/// The greedy choice at each step, with the reference's tokens forced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Texts {
    pub expected: String,
    pub observed: String,
    pub expected_tokens: Vec<u32>,
    pub observed_tokens: Vec<u32>,
    /// The first step whose choices differ, or else 0.
    #[serde(default)]
    pub step: usize,
    /// The likeliest tokens at that step.
    #[serde(default)]
    pub expected_top: Vec<Candidate>,
    #[serde(default)]
    pub observed_top: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub token: u32,
    pub text: String,
    pub logit: f32,
}

/// How many nodes of each operator type ran where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub provider: BTreeMap<String, usize>,
    pub cpu: BTreeMap<String, usize>,
}

impl Placement {
    pub const FELL_BACK: &str = "the provider left all of the work that matters to the CPU";

    /// Matrix products and attention, under any of their names.
    pub fn is_heavy(operator: &str) -> bool {
        ["MatMul", "Gemm", "Attention", "MUL_MAT", "FLASH_ATTN"].iter().any(|part| operator.contains(part))
    }

    pub fn add(&mut self, operator: &str, on_provider: bool) {
        let counts = if on_provider { &mut self.provider } else { &mut self.cpu };
        *counts.entry(operator.into()).or_default() += 1;
    }

    pub fn heavy_on_cpu(&self) -> Vec<&str> {
        self.cpu.keys().map(String::as_str).filter(|operator| Self::is_heavy(operator)).collect()
    }

    /// Whether the provider did none of the work that matters.
    pub fn fell_back(&self) -> bool {
        let heavy_on_provider = self.provider.keys().any(|operator| Self::is_heavy(operator));
        self.provider.is_empty() || !heavy_on_provider && !self.heavy_on_cpu().is_empty()
    }
}

/// Where a trial's time went. All but building is spent inside the runtime's own calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Generating or rewriting the model.
    pub build_seconds: f64,
    pub load_seconds: f64,
    pub prefill_seconds: f64,
    pub prefill_tokens: usize,
    pub decode_seconds: f64,
    pub decode_tokens: usize,
    /// When above 0, the times are the medians of this many runs after a warm-up.
    #[serde(default)]
    pub repeats: usize,
}

impl Timing {
    pub fn runtime_seconds(&self) -> f64 {
        self.load_seconds + self.prefill_seconds + self.decode_seconds
    }

    pub fn seconds(&self) -> f64 {
        self.build_seconds + self.runtime_seconds()
    }

    /// Tokens a second.
    pub fn speed(&self, phase: Phase) -> Option<f64> {
        let (tokens, seconds) = match phase {
            Phase::Prefill => (self.prefill_tokens, self.prefill_seconds),
            Phase::Decode => (self.decode_tokens, self.decode_seconds),
        };
        (tokens > 0 && seconds > 0.0).then(|| tokens as f64 / seconds)
    }
}
