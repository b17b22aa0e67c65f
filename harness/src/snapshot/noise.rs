//! Builds a stream from reference passes, and measures how far simulated rounding moves its rows.

use anyhow::{Result, ensure};

use super::format::{Continuation, Rows, Stream, Want, checksum, prompt_hash};
use crate::digest::{Packed, ReferenceRow, Row, Top, combine_noise};
use crate::model::Rounding;
use crate::provider::Pass;

/// Two lengths share their rows when these differ by rounding alone. Past a LongRoPE switch, or in
/// an encoder, they differ by far more.
const SAME_ROWS: f32 = 1e-4;

/// A stream that is being recorded. The longest prompt is first.
pub struct Draft {
    pub members: Vec<(Want, Pass)>,
    /// Each simulation's passes: the longest prompt whole, then only what follows each other one.
    pub simulations: Vec<(Rounding, Vec<Pass>)>,
}

impl Draft {
    pub fn takes(&self, want: &Want, pass: &Pass) -> bool {
        let (longest, rows) = &self.members[0];
        let outputs = [(&rows.logits, &pass.logits), (&rows.hidden, &pass.hidden)];
        let mut pairs =
            outputs.into_iter().flat_map(|(own, other)| own.iter().zip(other.iter()).take(want.prompt.len()));
        longest.prompt.starts_with(&want.prompt) && pairs.all(|(own, other)| own.error_of(&other.sketch) <= SAME_ROWS)
    }

    /// `truth` has a pass for each member. It is the members' own unless the CPU was found wrong.
    pub fn finish(&self, truth: &[&Pass], source: &str, text_of: impl Fn(&[u32]) -> String) -> Result<Stream> {
        let (longest, first) = &self.members[0];
        let length = longest.prompt.len();
        let rows = |member: usize, output: fn(&Pass) -> &[Row], part: &dyn Fn(&[Row]) -> &[Row]| {
            let simulated =
                self.simulations.iter().map(|(rounding, passes)| (*rounding, part(output(&passes[member]))));
            reference_rows(part(output(truth[member])), part(output(&self.members[member].1)), simulated)
        };
        let outputs: [fn(&Pass) -> &[Row]; 2] = [|pass| &pass.logits, |pass| &pass.hidden];
        let [logits, hidden] = outputs.map(|output| rows(0, output, &|rows| &rows[..length.min(rows.len())]));
        let prompt = Rows { logits: logits?, hidden: hidden? };

        let mut continuations = Vec::new();
        for (member, (want, pass)) in self.members.iter().enumerate() {
            let decode = want.decode;
            let [logits, hidden] =
                outputs.map(|output| rows(member, output, &|rows| &rows[rows.len().saturating_sub(decode)..]));
            // Averaging shrinks the simulated noise, but not the rounding of the average itself.
            let mean = floored(rows(member, |pass| &pass.mean, &|rows| rows)?, &prompt.hidden);
            let tokens: Vec<u32> = pass.tops.iter().map(Top::best).collect();
            let (prompt_length, tops) = (want.prompt.len(), truth[member].tops.clone());
            let rows = Rows { logits: floored(logits?, &prompt.logits), hidden: floored(hidden?, &prompt.hidden) };
            continuations.push(Continuation {
                prompt_length,
                prompt_hash: prompt_hash(&want.prompt),
                text: text_of(&tokens),
                checksum: checksum([first.logits_width, first.hidden_width], &tokens),
                tokens,
                tops,
                rows,
                mean,
            });
        }
        let (logits_width, hidden_width) = (first.logits_width, first.hidden_width);
        Ok(Stream {
            model: longest.model.clone(),
            source: source.into(),
            logits_width,
            hidden_width,
            rows: prompt,
            continuations,
        })
    }
}

fn reference_rows<'a>(
    truth: &[Row],
    base: &[Row],
    simulated: impl Iterator<Item = (Rounding, &'a [Row])>,
) -> Result<Packed<ReferenceRow>> {
    let (mut float, mut int8) = (Vec::new(), Vec::new());
    for (rounding, rows) in simulated {
        ensure!(
            rows.len() == base.len() && rows.iter().all(|row| row.sketch.is_finite()),
            "simulated rounding gave rows that are not finite"
        );
        let errors = base.iter().zip(rows).map(|(base, row)| base.error_of(&row.sketch) * rounding.weight()).collect();
        if matches!(rounding, Rounding::Float { .. }) { float.push(errors) } else { int8.push(errors) }
    }
    let noise = combine_noise(&float, base.len()).into_iter().zip(combine_noise(&int8, base.len()));
    let row = |(row, (float_noise, int8_noise)): (&Row, _)| ReferenceRow {
        sketch: row.sketch,
        spread: row.spread,
        float_noise,
        int8_noise,
    };
    Ok(Packed(truth.iter().zip(noise).map(row).collect()))
}

/// Raises the noise of a few rows to the floor of the prompt's many.
fn floored(mut rows: Packed<ReferenceRow>, prompt: &[ReferenceRow]) -> Packed<ReferenceRow> {
    let floor = |noise: fn(&ReferenceRow) -> f32| prompt.iter().map(noise).reduce(f32::min).unwrap_or(0.0);
    let (float, int8) = (floor(|row| row.float_noise), floor(|row| row.int8_noise));
    for row in &mut rows.0 {
        (row.float_noise, row.int8_noise) = (row.float_noise.max(float), row.int8_noise.max(int8));
    }
    rows
}
