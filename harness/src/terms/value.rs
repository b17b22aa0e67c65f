//! The types that a setting can have, each parsed from text. Case files and `--set` share this.

use std::sync::Arc;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A whole number, which may be written as an expression.
    Count,
    Seconds,
    Flag,
    Text,
    Choice(&'static [&'static str]),
}

pub trait SettingValue: Sized {
    const SHAPE: Shape;
    /// Whether `none` is a value too.
    const OPTIONAL: bool = false;

    fn parse(text: &str) -> Result<Self, String>;
}

/// A value as a case file would write it.
pub fn spell(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl SettingValue for usize {
    const SHAPE: Shape = Shape::Count;

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("expected a whole number of 0 or more, found `{text}`"))
    }
}

impl SettingValue for f64 {
    const SHAPE: Shape = Shape::Seconds;

    fn parse(text: &str) -> Result<Self, String> {
        let seconds = text.trim().parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e6);
        seconds.ok_or_else(|| format!("expected seconds, above 0 and up to 1000000, found `{text}`"))
    }
}

impl SettingValue for bool {
    const SHAPE: Shape = Shape::Flag;

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("expected true or false, found `{text}`")),
        }
    }
}

impl SettingValue for Arc<str> {
    const SHAPE: Shape = Shape::Text;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl<T: SettingValue> SettingValue for Option<T> {
    const SHAPE: Shape = T::SHAPE;
    const OPTIONAL: bool = !matches!(T::SHAPE, Shape::Text);

    fn parse(text: &str) -> Result<Self, String> {
        if Self::OPTIONAL && text.trim().eq_ignore_ascii_case("none") { Ok(None) } else { T::parse(text).map(Some) }
    }
}

/// Declares an enum that a setting chooses from, with each variant's spelling.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($text),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err($crate::terms::unknown("value", text, Self::NAMES.iter().copied())),
                }
            }
        }

        impl $crate::terms::value::SettingValue for $name {
            const SHAPE: $crate::terms::Shape = $crate::terms::Shape::Choice(Self::NAMES);

            fn parse(text: &str) -> Result<Self, String> {
                text.parse()
            }
        }
    };
}
pub(super) use choice;
