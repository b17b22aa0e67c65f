//! Finds out what a provider makes of each option. Equal logits prove nothing, so each is tried with an
//! invalid value: a provider that reads the key refuses that.

use std::sync::PoisonError;

use anyhow::Result;

use super::{Provider, Worker};
use crate::terms::{Failure, FailureKind, OptionKey, OptionResult, OptionStatus, Options, SESSION};

type Spelled = [(OptionKey, String)];

impl Provider {
    pub fn vet(&self, options: &Spelled) -> Result<Vec<OptionResult>> {
        if options.is_empty() {
            return Ok(Vec::new());
        }
        let (mut vetted, key) = (self.vetted.lock().unwrap_or_else(PoisonError::into_inner), Options::of(options));
        if !vetted.contains_key(&key) {
            // Its own worker, since a provider may keep the first options that it is given.
            let mut probe = Probe { provider: self, worker: self.worker()? };
            let whole = probe.attempt(options)?;
            let result = |(index, (key, value)): (usize, &(OptionKey, String))| {
                let (status, evidence) = match &whole {
                    Ok(()) => probe.accepted(options, index)?,
                    Err(_) => probe.suspected(&options[index..=index])?,
                };
                Ok(OptionResult { key: key.to_string(), value: value.clone(), status, evidence })
            };
            vetted.insert(key.clone(), options.iter().enumerate().map(result).collect::<Result<_>>()?);
        }
        Ok(vetted[&key].clone())
    }
}

struct Probe<'a> {
    provider: &'a Provider,
    worker: Worker,
}

impl Probe<'_> {
    fn attempt(&mut self, options: &Spelled) -> Result<Result<(), Failure>> {
        let outcome = self.worker.try_options(Options::of(options))?;
        if outcome.as_ref().is_err_and(|failure| matches!(failure.kind, FailureKind::Crash | FailureKind::Timeout)) {
            self.worker = self.provider.worker()?;
        }
        Ok(outcome)
    }

    /// For one option of several that fail together.
    fn suspected(&mut self, alone: &Spelled) -> Result<(OptionStatus, String)> {
        Ok(match self.attempt(alone)? {
            Ok(()) => return self.accepted(alone, 0),
            Err(Failure { kind: FailureKind::OptionIgnored, message }) => (OptionStatus::Ignored, message),
            Err(Failure { message, .. }) => (OptionStatus::Refused, message),
        })
    }

    fn accepted(&mut self, options: &Spelled, index: usize) -> Result<(OptionStatus, String)> {
        let key = &options[index].0;
        if self.provider.row.adapter.witnesses_options() && key.provider() != SESSION {
            return Ok((OptionStatus::Read, "the runtime was seen to read it".into()));
        }
        if key.is_listed() && key.may_name_a_file() {
            return Ok((OptionStatus::Unverified, "it takes any path".into()));
        }
        // No flag, number or choice, and harmless if the key turns out to name a file.
        let mut spoiled = options.to_vec();
        spoiled[index].1 = self.worker.scratch().join("invalid").to_string_lossy().into();
        Ok(match self.attempt(&spoiled)? {
            Err(Failure { kind: FailureKind::Error, .. }) => (OptionStatus::Read, "an invalid value is refused".into()),
            Err(failure) => (OptionStatus::Unverified, format!("an invalid value gives {failure}")),
            Ok(()) if key.is_validated() => (OptionStatus::Ignored, "an invalid value is accepted".into()),
            Ok(()) => (OptionStatus::Unverified, "it takes any value".into()),
        })
    }
}
