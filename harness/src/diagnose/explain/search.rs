//! Asks of each point whether it still has the failure, until the time is up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::diagnose::Lab;
use crate::diagnose::lab::Rigour;
use crate::diagnose::point::{Change, Point, set};
use crate::provider::Provider;
use crate::terms::{Failure, FailureKind, Status, TrialResult};

/// The default timeout is generous, and a search pays it for every point that hangs.
const IMPATIENCE: f64 = 4.0;

pub struct Search<'a> {
    pub lab: &'a mut Lab,
    pub provider: Arc<Provider>,
    pub failure: Failure,
    /// Whether something was left untried for lack of time.
    pub ran_out: bool,
    rigour: Rigour,
    deadline: Instant,
    results: HashMap<(String, Rigour), Option<TrialResult>>,
    tell: &'a dyn Fn(&Point),
}

impl<'a> Search<'a> {
    pub fn begin(
        lab: &'a mut Lab,
        provider: Arc<Provider>,
        point: &Point,
        time: Duration,
        tell: &'a dyn Fn(&Point),
    ) -> Result<(Self, TrialResult)> {
        let deadline = Instant::now() + time;
        tell(point);
        // The reference may be out of reach for the very reason that the provider fails.
        let result = match lab.run(point, &provider, Rigour::Once) {
            Ok(result) => result,
            Err(error) => Some(lab.run(point, &provider, Rigour::Unreferenced)?)
                .filter(|result| result.verdict.failure.is_some())
                .ok_or(error)?,
        };
        let Some(failure) = result.verdict.failure.clone() else {
            let (label, verdict) = (&provider.info.label, &result.verdict);
            match &verdict.reason {
                Some(reason) => bail!("it is skipped on {label}: {reason}"),
                None => bail!("it passes on {label} in a fresh worker, so there is no failure to explain"),
            }
        };
        let rigour = if failure.needs_no_reference() { Rigour::Unreferenced } else { Rigour::Once };
        Ok((Self { lab, provider, failure, ran_out: false, rigour, deadline, results: HashMap::new(), tell }, result))
    }

    pub fn tried(&self) -> usize {
        1 + self.results.values().flatten().count()
    }

    /// Nothing for a point that does not exist, has no reference, or is not reached in time.
    pub fn run(&mut self, point: &Point, rigour: Rigour) -> Option<TrialResult> {
        let trial = self.lab.trial(point, &self.provider).ok().filter(|trial| trial.skip.is_none())?;
        let (variant, basis) = (trial.variant(), point.model.basis());
        let key = (format!("{basis:?} {:?} {:?}", variant.settings, variant.options), rigour);
        if let Some(result) = self.results.get(&key) {
            return result.clone();
        }
        let (left, mut timeout) = (self.deadline.saturating_duration_since(Instant::now()), trial.timeout());
        if self.failure.kind == FailureKind::Timeout && variant.settings.timeout.is_none() {
            timeout = timeout.div_f64(IMPATIENCE);
        }
        (self.tell)(point);
        let limited = point.with(&set("timeout", timeout.min(left).as_secs_f64()));
        let result = if left.is_zero() { None } else { self.lab.run(&limited, &self.provider, rigour).ok() };
        let was_cut =
            left < timeout && result.as_ref().is_some_and(|result| result.verdict.kind() == Some(FailureKind::Timeout));
        self.ran_out |= left.is_zero() || was_cut;
        self.results.entry(key).or_insert(result.filter(|_| !was_cut)).clone()
    }

    pub fn is_the_failure(&self, result: &TrialResult) -> bool {
        result.verdict.failure.as_ref().is_some_and(|failure| failure.is_like(&self.failure))
    }

    pub fn failing(&mut self, point: &Point) -> Option<TrialResult> {
        self.run(point, self.rigour).filter(|result| self.is_the_failure(result))
    }

    pub fn fails(&mut self, point: &Point) -> bool {
        self.failing(point).is_some()
    }

    /// Only a comparison with the reference counts as a pass.
    pub fn passing(&mut self, point: &Point) -> Option<TrialResult> {
        if self.fails(point) {
            return None;
        }
        self.run(point, Rigour::Once).filter(|result| result.verdict.status == Status::Pass)
    }

    /// `point` with as many of `changes` as keep the failure: all at once, or else each half in turn.
    pub fn keep_failing(&mut self, point: Point, changes: &[Change]) -> Point {
        let changed = point.with(&changes.concat());
        if changed.entries == point.entries || self.fails(&changed) {
            return changed;
        }
        if changes.len() == 1 {
            return point;
        }
        let (first, second) = changes.split_at(changes.len() / 2);
        let point = self.keep_failing(point, first);
        self.keep_failing(point, second)
    }
}
