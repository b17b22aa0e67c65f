//! Whole-number expressions such as `context/2 - 1`: `+ - * /`, brackets and settings' names.

const LONGEST: usize = 200;

/// Evaluates `text`, asking `lookup` for the value of each name. Division rounds down.
pub fn evaluate(text: &str, lookup: &mut dyn FnMut(&str) -> Result<i64, String>) -> Result<i64, String> {
    if text.len() > LONGEST {
        return Err(format!("an expression may have at most {LONGEST} characters"));
    }
    let mut parser = Parser { whole: text, rest: text, lookup };
    let value = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(value) } else { Err(parser.confused()) }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    lookup: &'a mut dyn FnMut(&str) -> Result<i64, String>,
}

impl Parser<'_> {
    fn sum(&mut self) -> Result<i64, String> {
        self.chain(['+', '-'], Self::product)
    }

    fn product(&mut self) -> Result<i64, String> {
        self.chain(['*', '/'], Self::atom)
    }

    fn chain(&mut self, signs: [char; 2], operand: fn(&mut Self) -> Result<i64, String>) -> Result<i64, String> {
        let mut value = operand(self)?;
        while let Some(sign) = signs.into_iter().find(|sign| self.take(*sign)) {
            let right = operand(self)?;
            let result = match sign {
                '+' => value.checked_add(right),
                '-' => value.checked_sub(right),
                '*' => value.checked_mul(right),
                _ => value.checked_div_euclid(right),
            };
            value = result.ok_or_else(|| format!("`{}` overflows or divides by zero", self.whole))?;
        }
        Ok(value)
    }

    fn atom(&mut self) -> Result<i64, String> {
        if self.take('(') {
            let value = self.sum()?;
            return if self.take(')') { Ok(value) } else { Err(self.confused()) };
        }
        let rest = self.rest.trim_start();
        let (word, rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        self.rest = rest;
        if word.starts_with(char::is_alphabetic) {
            (self.lookup)(word)
        } else {
            word.parse().map_err(|_| self.confused())
        }
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn confused(&self) -> String {
        format!(
            "expected a whole number of 0 or more, or an expression such as `context/2 + 1`, found `{}`",
            self.whole
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<i64, String> {
        evaluate(text, &mut |_| Ok(4096))
    }

    #[test]
    fn follows_precedence_and_brackets() {
        assert_eq!(value("context/2 - 1"), Ok(2047));
        assert_eq!(value(" (context - 1) / 2*2"), Ok(4094));
        assert_eq!(value("10 - 3 - 2"), Ok(5));
    }

    #[test]
    fn refuses_what_is_not_an_expression() {
        for text in ["", "1 +", "(1", "1 2", "2.5", "4k", "-1", "1/0", "9999999999*9999999999"] {
            assert!(value(text).is_err(), "{text}");
        }
    }
}
