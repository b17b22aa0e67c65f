//! What a worker is asked to run, and what it saw. An observation holds no judgement.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::digest::{Packed, Row, Top};
use crate::model::onnx::Tensor;
use crate::model::{Basis, Recipe, Rounding};
use crate::terms::{Options, Placement, Settings, Timing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub recipe: Recipe,
    /// Added to the model, to measure a budget.
    pub rounding: Option<Rounding>,
    pub settings: Settings,
    pub options: Options,
    pub sequences: Vec<Sequence>,
    /// Shorter prefixes of the only sequence to decode from afterwards, longest first.
    pub branches: Vec<Branch>,
    pub detail: Detail,
    /// Where the values of the last step go, as a [`crate::model::Trace`].
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Digests,
    /// Also each row's spread, and the mean embedding.
    Reference,
    /// Also how unlikely each next token of the only prompt is.
    Surprise,
    /// Also every value, to score other rules than epdiff's on the same data.
    Values,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence {
    pub prompt: Vec<u32>,
    /// The tokens to feed after the prompt, whatever the provider would choose. Else it is greedy.
    pub forced: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub length: usize,
    pub forced: Vec<u32>,
}

impl Job {
    /// With no options, and no detail but digests.
    pub fn new(basis: Basis, settings: Settings, sequences: Vec<Sequence>) -> Self {
        let (recipe, options, branches) = (Recipe::new(basis, &settings), Options::default(), Vec::new());
        Self { recipe, rounding: None, settings, options, sequences, branches, detail: Detail::Digests, trace: None }
    }

    /// Whether a session that was opened for one job serves the other.
    pub fn shares_session_with(&self, other: &Self) -> bool {
        let session = |s: &Settings| (s.optimization, s.prepacking, s.memory_pattern, s.threads, s.graph_capture);
        self.recipe == other.recipe
            && self.rounding == other.rounding
            && self.options == other.options
            && session(&self.settings) == session(&other.settings)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    /// One for each sequence, then one for each branch.
    pub passes: Vec<Pass>,
    /// Each output of each set, for a folder of test data.
    pub tensors: Vec<Tensor<'static>>,
    pub placement: Placement,
    pub timing: Timing,
    /// The worker's resident bytes afterwards.
    pub memory: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    pub logits: Packed<Row>,
    pub logits_width: usize,
    /// A pooled prompt has one row: at its first position for `cls`, else at its last.
    pub hidden: Packed<Row>,
    pub hidden_width: usize,
    /// The mean of the prompt's embeddings, for a reference.
    pub mean: Packed<Row>,
    /// Of the prompt's last row and of each decoded row.
    pub tops: Packed<Top>,
    pub surprise: Packed<f32>,
    /// Every row of logits and of embeddings, if the job asks for them.
    pub values: [Packed<f32>; 2],
}
