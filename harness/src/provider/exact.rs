//! The f64 pass behind the decode loop, so that it is observed exactly as a provider is.

use anyhow::Result;

use super::decode::{Decoder, Sink, drive};
use super::{Job, Observation};
use crate::model::fixture::Exact;
use crate::terms::{Family, Output, Placement};

/// Runs a reference job, which has one sequence and returns every row, in this process.
pub fn observe_exactly(family: Family, job: &Job) -> Result<Observation> {
    drive(&mut ExactDecoder { exact: Exact::new(family, &job.settings), embeddings: job.settings.embeddings }, job)
}

struct ExactDecoder {
    exact: Exact,
    embeddings: bool,
}

impl Decoder for ExactDecoder {
    fn begin(&mut self, _: &Job) -> Result<()> {
        self.exact.reset();
        Ok(())
    }

    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()> {
        let outputs = [Output::Embeddings, Output::Logits].into_iter().zip(self.exact.forward(tokens[0]));
        for (output, rows) in outputs.filter(|(output, _)| self.embeddings || *output == Output::Logits) {
            for row in rows.rows() {
                sink(output, 0, &row.iter().map(|value| *value as f32).collect::<Vec<_>>());
            }
        }
        Ok(())
    }

    fn placement(&mut self) -> Result<Placement> {
        Ok(Placement::default())
    }
}
