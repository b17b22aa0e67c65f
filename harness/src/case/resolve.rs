//! From what a case says to one variant's settings: expressions, defaults, the prompt, and checks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Variant;
use super::file::relative_to;
use super::yaml::{Mistake, Place};
use crate::files::{self, MIB};
use crate::model::Model;
use crate::terms::*;

const PROMPT_SOURCES: [&str; 3] = ["prompt", "prompt_file", "tokens"];

#[derive(Clone, Debug)]
pub enum Key {
    Setting(&'static Setting),
    Option(OptionKey),
}

impl Key {
    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Setting(setting) if setting.name == name)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Option(own), Self::Option(other)) => own == other,
            (Self::Setting(own), other) => other.is(own.name),
            _ => false,
        }
    }
}

impl std::str::FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('.') {
            Some((provider, key)) => OptionKey::new(provider, key).map(Self::Option),
            None => Setting::named(text).map(Self::Setting),
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Setting(setting) => f.write_str(setting.name),
            Self::Option(option) => option.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub key: Key,
    pub text: String,
    pub place: Option<Place>,
}

impl Assignment {
    /// Checks what can be checked without the other settings.
    pub fn new(key: Key, text: &str, place: Option<Place>) -> Result<Self, Mistake> {
        let assignment = Self { key, text: text.into(), place };
        let checked = match &assignment.key {
            Key::Option(option) => option.spell(text).map(drop),
            Key::Setting(_) if assignment.is_expression() => Ok(()),
            Key::Setting(setting) => setting.set(&mut Settings::default(), text),
        };
        checked.map_err(|cause| assignment.mistake(cause))?;
        Ok(assignment)
    }

    fn is_expression(&self) -> bool {
        let Key::Setting(setting) = self.key else { return false };
        let is_none = setting.optional && self.text.trim().eq_ignore_ascii_case("none");
        setting.shape == Shape::Count && !is_none && self.text.parse::<usize>().is_err()
    }

    fn mistake(&self, cause: impl Into<String>) -> Mistake {
        Mistake { place: self.place.clone(), cause: cause.into() }
    }
}

/// `KEY=VALUE` from the command line.
#[derive(Clone, Debug)]
pub struct Override(pub(super) Assignment);

impl Override {
    pub fn new(key: &str, value: &str) -> Result<Self, String> {
        Assignment::new(key.trim().parse()?, value, None).map(Self).map_err(|mistake| mistake.cause)
    }

    pub fn is(&self, setting: &str) -> bool {
        self.0.key.is(setting)
    }

    /// The same as a key and a value of a case in any folder. A prompt file's text goes into it.
    pub fn as_case_entry(&self) -> anyhow::Result<(String, String)> {
        Ok(match self.is("prompt_file") {
            true => ("prompt".into(), read_prompt(Path::new(""), &self.0.text)?),
            false => (self.0.key.to_string(), self.0.text.clone()),
        })
    }
}

/// Git may have changed the line ends, and a snapshot must outlive that.
fn read_prompt(folder: &Path, file: &str) -> anyhow::Result<String> {
    Ok(files::read_text(&relative_to(folder, file), 16 * MIB)?.replace("\r\n", "\n"))
}

impl std::str::FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Self::new(key, value)
    }
}

impl std::fmt::Display for Override {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}={}", self.0.key, self.0.text)
    }
}

/// Later assignments outrank earlier ones.
#[derive(Clone, Copy)]
pub struct Given<'a>(pub &'a [&'a Assignment]);

impl<'a> Given<'a> {
    fn find(self, name: &str) -> Option<&'a Assignment> {
        self.0.iter().rev().find(|assignment| assignment.key.is(name)).copied()
    }

    /// A mistake at the first of these settings that is given.
    pub fn blame<'n>(self, names: impl IntoIterator<Item = &'n str>, cause: impl Into<String>) -> Mistake {
        let place = names
            .into_iter()
            .find_map(|name| self.find(name))
            .map_or(Some(Place::default()), |given| given.place.clone());
        Mistake { place, cause: cause.into() }
    }

    /// Applies a setting, after those that its expression names. `seen` has each expression that was met, and
    /// whether it is done.
    fn apply(self, name: &str, settings: &mut Settings, seen: &mut HashMap<&'a str, bool>) -> Result<(), Mistake> {
        let Some(given @ Assignment { key: Key::Setting(setting), .. }) = self.find(name) else { return Ok(()) };
        if !given.is_expression() {
            return setting.set(settings, &given.text).map_err(|cause| given.mistake(cause));
        }
        match seen.get(name) {
            Some(true) => return Ok(()),
            Some(false) => return Err(given.mistake(format!("`{name}` depends on itself"))),
            None => seen.insert(setting.name, false),
        };
        let value = expression::evaluate(&given.text, &mut |name| {
            Setting::named(name)?;
            self.apply(name, settings, seen).map_err(|mistake| mistake.cause)?;
            settings.count(name)
        });
        seen.insert(setting.name, true);
        value.and_then(|value| setting.set(settings, &value.to_string())).map_err(|cause| given.mistake(cause))
    }
}

/// Graph capture goes with a static mask and a shared cache, so each fills in what is not given of the others.
fn imply_capture(given: Given, settings: &mut Settings, by_option: bool) {
    if given.find("graph_capture").is_none() {
        settings.graph_capture = by_option || settings.graph_capture && settings.mask == Mask::Static;
    }
    if settings.graph_capture && given.find("mask").is_none() {
        settings.mask = Mask::Static;
    }
    if settings.graph_capture && given.find("cache").is_none() {
        settings.cache = Cache::Shared;
    }
}

/// A prompt's setting, its value, the size of the vocabulary, and whether it is a chat's turn.
type PromptKey = (&'static str, String, usize, bool);

pub struct Resolver<'a> {
    model: &'a Model,
    /// Prompt files are relative to this.
    folder: &'a Path,
    /// So that a matrix tokenises once.
    prompts: RefCell<HashMap<PromptKey, Arc<[u32]>>>,
}

impl<'a> Resolver<'a> {
    pub fn new(model: &'a Model, folder: &'a Path) -> Self {
        Self { model, folder, prompts: RefCell::default() }
    }

    /// Fills in every setting. The variant is not yet named or checked.
    pub fn resolve(&self, given: Given) -> Result<Variant, Mistake> {
        let (mut settings, mut options) = (self.model.defaults(), self.model.options());
        for name in ["vocab_size", "chat"] {
            given.apply(name, &mut settings, &mut HashMap::new())?;
        }
        let given_prompt = self.given_prompt(given, &settings)?;
        if let Some(tokens) = &given_prompt {
            settings.prompt_length = tokens.len();
        }
        for assignment in given.0 {
            match &assignment.key {
                Key::Setting(setting) if !self.model.takes(setting) => {
                    return Err(assignment
                        .mistake(format!("`{}` shapes a fixture, and cannot be changed in this model", setting.name)));
                }
                Key::Setting(setting) => given.apply(setting.name, &mut settings, &mut HashMap::new())?,
                Key::Option(option) => drop(options.insert(
                    option.clone(),
                    option.spell(&assignment.text).map_err(|cause| assignment.mistake(cause))?,
                )),
            }
        }
        if given.find("rotary").is_none() && settings.attention != Attention::Gqa {
            settings.rotary = Rotary::Apart;
        }
        imply_capture(given, &mut settings, options.iter().any(|(option, value)| option.captures(value)));
        settings.decode = settings.decode.min(settings.context.saturating_sub(settings.prompt_length));
        Ok(Variant { label: String::new(), swept: Default::default(), settings, options, given_prompt })
    }

    /// Refuses a variant that is out of the model's range.
    pub fn check(&self, variant: &Variant, given: Given) -> Result<(), Mistake> {
        let s = &variant.settings;
        let blame = |name, cause| Err(given.blame([name].into_iter().chain(PROMPT_SOURCES).chain(["context"]), cause));
        if let Some(tokens) = variant.given_prompt.as_ref().filter(|tokens| tokens.len() < s.prompt_length) {
            return blame(
                "prompt_length",
                format!("prompt_length is {}, but the prompt has only {} tokens", s.prompt_length, tokens.len()),
            );
        }
        if s.chat && s.prompt.is_none() && s.prompt_file.is_none() {
            return blame("chat", "chat needs the text of a `prompt` or a `prompt_file`".into());
        }
        if s.prompt_length > s.context {
            return blame(
                "prompt_length",
                format!("the prompt has {} tokens, more than the model's context of {}", s.prompt_length, s.context),
            );
        }
        if !(s.total_length()..=s.context).contains(&s.capacity()) {
            return blame(
                "max_length",
                format!(
                    "max_length is {}, but must be from {}, which the trial needs, to the context of {}",
                    s.capacity(),
                    s.total_length(),
                    s.context
                ),
            );
        }
        self.model.check(s).map_err(|error| {
            let cause = format!("{error:#}");
            let words = cause.split(|c: char| !c.is_alphanumeric() && c != '_');
            given.blame(words, &cause)
        })
    }

    fn given_prompt(&self, given: Given, settings: &Settings) -> Result<Option<Arc<[u32]>>, Mistake> {
        let sources: Vec<_> = PROMPT_SOURCES.into_iter().filter_map(|name| Some((name, given.find(name)?))).collect();
        let (name, source) = match sources[..] {
            [] => return Ok(None),
            [source] => source,
            _ => *sources
                .iter()
                .find(|(_, source)| source.place.is_none())
                .ok_or_else(|| sources[1].1.mistake("give only one of `prompt`, `prompt_file` and `tokens`"))?,
        };
        let key = (name, source.text.clone(), settings.vocab_size, settings.chat);
        if !self.prompts.borrow().contains_key(&key) {
            let tokens =
                self.tokens(name, &source.text, settings).map_err(|error| source.mistake(format!("{error:#}")))?;
            self.prompts.borrow_mut().insert(key.clone(), tokens.into());
        }
        Ok(Some(self.prompts.borrow()[&key].clone()))
    }

    fn tokens(&self, source: &str, text: &str, settings: &Settings) -> anyhow::Result<Vec<u32>> {
        let tokens = match source {
            "prompt" => self.model.encode_prompt(text, settings)?,
            "prompt_file" => self.model.encode_prompt(&read_prompt(self.folder, text)?, settings)?,
            _ => {
                let ids = text.split(|c: char| c.is_whitespace() || ",[]".contains(c)).filter(|id| !id.is_empty());
                ids.map(|id| id.parse().map_err(|_| anyhow::anyhow!("`{id}` is not a token id")))
                    .collect::<anyhow::Result<_>>()?
            }
        };
        let highest = tokens.iter().max().ok_or_else(|| anyhow::anyhow!("the prompt is empty"))?;
        anyhow::ensure!(
            (*highest as usize) < settings.vocab_size,
            "token {highest} is outside the vocabulary of {}",
            settings.vocab_size
        );
        Ok(tokens)
    }
}
