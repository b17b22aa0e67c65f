//! A test on a variant's settings, as `exclude`, `slow_on_software` and known failures write it.

use serde_json::Value;

use super::{Setting, Settings, Shape, expression};

/// Holds when every named setting passes one of its tests.
#[derive(Clone, Debug, Default)]
pub struct Condition(Vec<(String, Vec<Test>)>);

#[derive(Clone, Debug)]
enum Test {
    Is(Value),
    /// Each bound is a comparison and an expression, as in `>= 32, < context`.
    Within(Vec<(Comparison, String)>),
}

type Comparison = fn(&i64, &i64) -> bool;

const COMPARISONS: [(&str, Comparison); 5] =
    [(">=", i64::ge), ("<=", i64::le), ("!=", i64::ne), (">", i64::gt), ("<", i64::lt)];

impl Condition {
    pub fn names() -> impl Iterator<Item = &'static str> {
        Setting::names().chain([Settings::TOKENS_PER_CALL])
    }

    /// Adds one more value, or range, that `name` may have.
    pub fn allow(&mut self, name: &str, text: &str) -> Result<(), String> {
        let test = Test::parse(name, text)?;
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, tests)) => tests.push(test),
            None => self.0.push((name.into(), vec![test])),
        }
        Ok(())
    }

    pub fn names_setting(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }

    pub fn holds(&self, settings: &Settings) -> bool {
        self.0.iter().all(|(name, tests)| tests.iter().any(|test| test.passes(name, settings)))
    }
}

impl Test {
    fn parse(name: &str, text: &str) -> Result<Self, String> {
        if name != Settings::TOKENS_PER_CALL {
            let setting = Setting::named(name)?;
            let mut scratch = Settings::default();
            match setting.set(&mut scratch, text) {
                Ok(()) => return Ok(Self::Is(setting.get(&scratch))),
                Err(cause) if setting.shape != Shape::Count => return Err(cause),
                Err(_) => {}
            }
        }
        let bound = |bound: &str| {
            let bound = bound.trim();
            let signed =
                COMPARISONS.iter().find_map(|(sign, comparison)| Some((*comparison, bound.strip_prefix(sign)?)));
            let (comparison, limit) = signed.unwrap_or((i64::eq, bound));
            expression::evaluate(limit, &mut |name| Setting::named(name).map(|_| 1 << 10))?;
            Ok((comparison, limit.to_owned()))
        };
        text.split(',').map(bound).collect::<Result<_, String>>().map(Self::Within)
    }

    fn passes(&self, name: &str, settings: &Settings) -> bool {
        match self {
            Self::Is(value) => Setting::named(name).is_ok_and(|setting| setting.get(settings) == *value),
            Self::Within(bounds) => bounds.iter().all(|(comparison, limit)| {
                let limit = expression::evaluate(limit, &mut |name| settings.count(name));
                matches!((settings.count(name), limit), (Ok(value), Ok(limit)) if comparison(&value, &limit))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(tests: &[(&str, &str)]) -> bool {
        let mut condition = Condition::default();
        for (name, text) in tests {
            condition.allow(name, text).unwrap();
        }
        condition.holds(&Settings { prompt_length: 2049, prefill_chunk: Some(16), ..Settings::default() })
    }

    #[test]
    fn values_of_one_setting_are_alternatives_and_settings_must_all_hold() {
        assert!(holds(&[("block_size", "64"), ("block_size", "32"), ("precision", "F32")]));
        assert!(!holds(&[("block_size", "32"), ("precision", "f16")]));
    }

    #[test]
    fn ranges_take_expressions_and_an_unset_count_is_in_none() {
        assert!(holds(&[("prompt_length", "> context/2, <= 2049"), ("tokens_per_call", "16")]));
        assert!(!holds(&[("tokens_per_call", ">= 32")]));
        assert!(!holds(&[("sliding_window", ">= 0")]));
        assert!(holds(&[("sliding_window", "none")]));
    }
}
