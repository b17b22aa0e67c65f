//! Takes out of text whatever names the user or the machine, or is a secret of the environment.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cache;
use crate::model::onnx::ModelProto;

const SECRET_NAMES: [&str; 7] = ["TOKEN", "SECRET", "KEY", "PASS", "CREDENTIAL", "AUTH", "COOKIE"];
/// Shorter values are switches, and replacing those would only garble the text.
const SHORTEST_SECRET: usize = 6;

pub struct Scrubber {
    /// What to replace and with what, longest first.
    private: Vec<(String, &'static str)>,
}

impl Scrubber {
    /// `paths` are more files or folders to hide.
    pub fn new<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let own = [(cache::root().ok(), "<cache>"), (env::home_dir(), "<home>"), (env::current_dir().ok(), "<folder>")];
        let folders = paths.map(|path| (path.parent().map(PathBuf::from), "<folder>")).chain(own);
        let folders = folders.filter_map(|(path, mask)| {
            Some((path.filter(|path| path.parent().is_some())?.display().to_string(), mask))
        });
        let mut private: Vec<_> =
            folders.flat_map(|(path, mask)| [(path.replace('\\', "/"), mask), (path, mask)]).collect();
        for (name, value) in env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().to_uppercase(), value.to_string_lossy().into_owned()))
        {
            let has_login = value.contains("://") && value.contains('@');
            if ["USER", "USERNAME", "LOGNAME"].contains(&&*name) {
                private.push((value, "<user>"));
            } else if value.len() >= SHORTEST_SECRET
                && (has_login || SECRET_NAMES.iter().any(|part| name.contains(part)))
            {
                private.push((value, "<secret>"));
            }
        }
        private.extend(sysinfo::System::host_name().into_iter().map(|host| (host, "<host>")));
        private.retain(|(text, _)| !text.is_empty());
        private.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Ok(Self { private })
    }

    /// Only whole words go, so that a user called `al` does not spoil `total`.
    pub fn text(&self, text: &str) -> String {
        self.private.iter().fold(text.into(), |text: String, (private, mask)| {
            let (mut scrubbed, mut rest) = (String::new(), 0);
            for (start, _) in text.match_indices(private) {
                let end = start + private.len();
                let is_inside_a_word =
                    text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
                if !is_inside_a_word || *mask == "<secret>" {
                    scrubbed.extend([&text[rest..start], mask]);
                    rest = end;
                }
            }
            scrubbed + &text[rest..]
        })
    }

    /// The names of values stay, since configs and test data refer to them.
    pub fn model(&self, model: &mut ModelProto) -> Result<()> {
        model.metadata_props.clear();
        model.producer_name = self.text(&model.producer_name);
        model.graph.edit_all(&mut |graph| {
            let names = graph.node.iter_mut().map(|node| &mut node.name).chain([&mut graph.name]);
            names.for_each(|name| *name = self.text(name));
            Ok(())
        })
    }

    pub fn json<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        let mut json = serde_json::to_value(value)?;
        self.strings(&mut json);
        Ok(serde_json::from_value(json)?)
    }

    fn strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.strings(member)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_as_whole_words_and_secrets_wherever_they_are() {
        let scrubber = Scrubber {
            private: vec![("/home/al".into(), "<home>"), ("hunter22".into(), "<secret>"), ("al".into(), "<user>")],
        };
        assert_eq!(
            scrubber.text("al: total at /home/al/x, Bearerhunter22"),
            "<user>: total at <home>/x, Bearer<secret>"
        );
    }
}
