//! The reference for one sequence, and how far a pass is from it.

use crate::digest::{self, Arithmetic, ReferenceRow, Row, Top};
use crate::provider::Pass;
use crate::terms::*;

#[derive(Clone, Debug)]
pub struct Expected {
    pub prompt_length: usize,
    /// The tokens to feed after the prompt.
    pub forced: Vec<u32>,
    /// Of the prompt's last row and of each decoded row.
    pub tops: Vec<Top>,
    /// By position, as are the embeddings.
    pub logits: Vec<ReferenceRow>,
    pub hidden: Vec<ReferenceRow>,
    pub mean: Option<ReferenceRow>,
    /// Of logits and of embeddings.
    pub widths: [usize; 2],
}

impl Expected {
    /// The positions that a provider must return rows for. They follow from the settings alone, so
    /// that a provider cannot pass by returning less.
    fn positions(&self, output: Output, s: &Settings) -> Vec<usize> {
        let (length, chunk) = (self.prompt_length, s.prefill_chunk.unwrap_or(self.prompt_length));
        let prompt: Vec<usize> = match (output, s.logits, s.pooling) {
            (Output::Logits, Logits::None, _) => return Vec::new(),
            (Output::Embeddings, ..) if !s.embeddings => return Vec::new(),
            (Output::Logits, Logits::All, _) | (Output::Embeddings, _, Pooling::None) => (0..length).collect(),
            (Output::Logits, Logits::Last, _) => {
                (0..length).step_by(chunk).map(|start| (start + chunk).min(length) - 1).collect()
            }
            (Output::Embeddings, _, Pooling::Cls) => vec![0],
            (Output::Embeddings, _, Pooling::Mean | Pooling::Last) => vec![length - 1],
        };
        prompt.into_iter().chain(length..length + self.forced.len()).collect()
    }

    fn row_mut(&mut self, output: Output, position: usize, s: &Settings) -> Option<&mut ReferenceRow> {
        match output {
            Output::Logits => self.logits.get_mut(position),
            Output::Embeddings if s.pooling == Pooling::Mean && position < self.prompt_length => self.mean.as_mut(),
            Output::Embeddings => self.hidden.get_mut(position),
        }
    }

    /// Checks that `pass` has exactly the rows that it should, all finite, and visits each with its reference.
    fn pair_up(
        &mut self,
        pass: &Pass,
        s: &Settings,
        mut visit: impl FnMut(Output, &Row, &mut ReferenceRow),
    ) -> Result<(), Failure> {
        let missing = |message| Failure::new(FailureKind::MissingOutput, message);
        for (output, rows, width) in
            [(Output::Logits, &pass.logits, pass.logits_width), (Output::Embeddings, &pass.hidden, pass.hidden_width)]
        {
            let (positions, expected_width) = (self.positions(output, s), self.widths[output as usize]);
            if !rows.iter().map(|row| row.position as usize).eq(positions.iter().copied()) {
                return Err(missing(format!(
                    "{} rows of {output} came back, not the {} asked for",
                    rows.len(),
                    positions.len()
                )));
            }
            if !rows.is_empty() && width != expected_width {
                return Err(missing(format!("a row of {output} has {width} values, not {expected_width}")));
            }
            for (row, position) in rows.iter().zip(positions) {
                if !row.sketch.is_finite() {
                    return Err(Failure::new(
                        FailureKind::NotFinite,
                        format!("the {output} at position {position} hold a NaN or an infinity"),
                    ));
                }
                visit(
                    output,
                    row,
                    self.row_mut(output, position, s)
                        .ok_or_else(|| missing(format!("the reference has no {output}")))?,
                );
            }
        }
        Ok(())
    }

    /// One measurement for each output and phase that has rows.
    pub fn measure(
        &self,
        pass: &Pass,
        sequence: usize,
        s: &Settings,
        arithmetic: Arithmetic,
    ) -> Result<Vec<Measurement>, Failure> {
        let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.clone().pair_up(pass, s, |output, row, reference| {
            let position = row.position as usize;
            let phase = if position < self.prompt_length { Phase::Prefill } else { Phase::Decode };
            groups.entry((output, phase)).or_default().push(RowError {
                position,
                error: reference.error_of(&row.sketch),
                budget: arithmetic.budget(reference),
            });
        })?;
        Ok(groups.into_iter().map(|((output, phase), rows)| digest::measure(output, phase, sequence, &rows)).collect())
    }

    /// Takes the values of `pass` as the truth and keeps the budgets, to compare two runs of one provider.
    pub fn adopt(&mut self, pass: &Pass, s: &Settings) -> Result<(), Failure> {
        self.tops.clone_from(&pass.tops);
        self.pair_up(pass, s, |_, row, reference| reference.sketch = row.sketch)
    }
}
