//! The only file that knows serde_yaml: a document as plain nodes, and mistakes that point at lines.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_yaml::Value;

use crate::files::{self, MIB};

const LARGEST_FILE: u64 = MIB;
/// The limit on a document once its aliases are expanded, in bytes of text and 32 for each value.
const LARGEST_EXPANSION: usize = 16 << 20;
/// The parser takes quadratic time over open brackets before its own limit on depth applies.
const MOST_OPEN_BRACKETS: usize = 1000;
const MOST_MISTAKES_SHOWN: usize = 10;

/// Rendered diagnostics.
#[derive(Debug)]
pub struct Mistakes(pub String);

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mistakes {}

/// The way from the root to a node. Parsed values have no positions, so one is found again by this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    steps: Vec<String>,
    at_key: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    /// `None` for one on the command line.
    pub place: Option<Place>,
    pub cause: String,
}

pub struct Document {
    pub path: PathBuf,
    text: String,
    root: Value,
    mistakes: RefCell<Vec<Mistake>>,
}

impl Document {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path, files::read_text(path, LARGEST_FILE)?)
    }

    pub fn parse(path: &Path, text: String) -> anyhow::Result<Self> {
        let mut document = Self { path: path.into(), text, root: Value::Null, mistakes: RefCell::default() };
        match parse(&document.text) {
            Ok(root) => document.root = root,
            Err(error) => {
                return Err(Mistakes(document.render(&error.to_string(), Some(offset_of(&error).unwrap_or(0)))).into());
            }
        }
        Ok(document)
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, place: Place::default() }
    }

    /// Notes a mistake and goes on, so that one run shows them all.
    pub fn keep<T>(&self, result: Result<T, Mistake>) -> Option<T> {
        let note = |mistake| {
            if !self.is_full() && !self.mistakes.borrow().contains(&mistake) {
                self.mistakes.borrow_mut().push(mistake);
            }
        };
        result.map_err(note).ok()
    }

    pub fn has_mistakes(&self) -> bool {
        !self.mistakes.borrow().is_empty()
    }

    fn is_full(&self) -> bool {
        self.mistakes.borrow().len() >= MOST_MISTAKES_SHOWN
    }

    /// `items`, until there are as many mistakes as are shown.
    pub fn until_full<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().take_while(|_| !self.is_full())
    }

    pub fn check(&self) -> Result<(), Mistakes> {
        let render =
            |mistake: &Mistake| self.render(&mistake.cause, mistake.place.as_ref().map(|place| self.offset(place)));
        let rendered: Vec<String> = self.mistakes.borrow().iter().map(render).collect();
        if rendered.is_empty() { Ok(()) } else { Err(Mistakes(rendered.join("\n\n"))) }
    }

    /// A key that was merged in has no place of its own, and is shown at what holds it.
    fn offset(&self, place: &Place) -> usize {
        let find = |depth: usize| {
            let seek = Seek { steps: &place.steps[..depth], at_key: place.at_key || depth < place.steps.len() };
            offset_of(&seek.deserialize(serde_yaml::Deserializer::from_str(&self.text)).err()?)
        };
        (0..=place.steps.len()).rev().find_map(find).unwrap_or(0)
    }

    fn render(&self, cause: &str, offset: Option<usize>) -> String {
        let path = self.path.to_string_lossy();
        let Some(offset) = offset else { return format!("error: {cause}\n --> the command line, for {path}") };
        let start = self.text.floor_char_boundary(offset);
        let rest = &self.text[start..];
        let word = rest[..rest.find([':', ',', ']', '}', '#', '\r', '\n']).unwrap_or(rest.len())].trim_end();
        let snippet = Snippet::source(&self.text)
            .path(&*path)
            .annotation(AnnotationKind::Primary.span(start..start + word.len()));
        Renderer::plain().render(&[Level::ERROR.primary_title(cause).element(snippet)])
    }
}

fn offset_of(error: &serde_yaml::Error) -> Option<usize> {
    error.location().map(|location| location.index())
}

fn parse(text: &str) -> Result<Value, serde_yaml::Error> {
    let mut open = 0usize;
    for byte in text.bytes() {
        open = (open + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        if open > MOST_OPEN_BRACKETS {
            return Err(de::Error::custom(format!("more than {MOST_OPEN_BRACKETS} brackets are open at once")));
        }
    }
    Weigh(&Cell::new(0)).deserialize(serde_yaml::Deserializer::from_str(text))?;
    let mut root: Value = serde_yaml::from_str(text)?;
    // One pass leaves the merge keys that it merged in.
    while text.contains("<<") {
        let before = root.clone();
        root.apply_merge()?;
        if root == before {
            break;
        }
    }
    Ok(root)
}

#[derive(Clone)]
pub struct Node<'a> {
    value: &'a Value,
    pub place: Place,
}

impl<'a> Node<'a> {
    pub fn mistake(&self, cause: impl Into<String>) -> Mistake {
        Mistake { place: Some(self.place.clone()), cause: cause.into() }
    }

    pub fn mistake_in_key(&self, cause: impl Into<String>) -> Mistake {
        Mistake { place: Some(Place { at_key: true, ..self.place.clone() }), cause: cause.into() }
    }

    fn child(&self, step: String, value: &'a Value) -> Self {
        Self { value, place: Place { steps: self.place.steps.iter().cloned().chain([step]).collect(), at_key: false } }
    }

    pub fn is_list(&self) -> bool {
        self.value.is_sequence()
    }

    pub fn is_null(&self) -> bool {
        self.value.is_null()
    }

    pub fn entries(&self) -> Result<Vec<(String, Self)>, Mistake> {
        let entry = |(key, value)| {
            let key = Self { value: key, place: self.place.clone() }.scalar()?;
            Ok((key.clone(), self.child(key, value)))
        };
        match self.value {
            Value::Mapping(map) => map.iter().map(entry).collect(),
            Value::Null => Ok(Vec::new()),
            _ => Err(self.mistake("expected keys and values, as in `key: value`")),
        }
    }

    /// A single value is a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Value::Sequence(items) => {
                items.iter().enumerate().map(|(index, item)| self.child(index.to_string(), item)).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Any single value as text, so that quoting a number changes nothing.
    pub fn scalar(&self) -> Result<String, Mistake> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            Value::Bool(flag) => Ok(flag.to_string()),
            Value::Null => Ok("none".into()),
            _ => Err(self.mistake("expected a single value")),
        }
    }

    /// YAML reads `1.20` as the number 1.2, so text that looks like anything else must be quoted.
    pub fn text(&self) -> Result<&'a str, Mistake> {
        self.value.as_str().ok_or_else(|| self.mistake("expected text; put it in quotes"))
    }
}

/// Walks to a place and fails there, since only an error carries a position.
struct Seek<'a> {
    steps: &'a [String],
    at_key: bool,
}

/// Reads a key, and fails on it if this has a complaint.
struct CheckKey<'a>(&'a dyn Fn(&str) -> Option<String>);

/// Fails on a repeated key, or once the expanded document is too large, without building it.
#[derive(Clone, Copy)]
struct Weigh<'a>(&'a Cell<usize>);

macro_rules! seed {
    ($type:ident, $value:ty, $how:ident) => {
        impl<'de> DeserializeSeed<'de> for $type<'_> {
            type Value = $value;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<$value, D::Error> {
                deserializer.$how(self)
            }
        }
    };
}
seed!(Seek, (), deserialize_any);
seed!(CheckKey, String, deserialize_str);
seed!(Weigh, (), deserialize_any);

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (step, steps) = self.steps.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..step.parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Seek { steps, ..self })?;
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (step, steps) = self.steps.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(key) =
            map.next_key_seed(CheckKey(&|key| (self.at_key && steps.is_empty() && key == step).then(String::new)))?
        {
            if key == *step {
                map.next_value_seed(Seek { steps, ..self })?
            } else {
                map.next_value::<IgnoredAny>().map(|_| ())?
            }
        }
        Ok(())
    }
}

impl Visitor<'_> for CheckKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        self.0(key).map_or_else(|| Ok(key.into()), |complaint| Err(E::custom(complaint)))
    }
}

impl Weigh<'_> {
    fn add<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.0.update(|total| total + bytes + 32);
        if self.0.get() > LARGEST_EXPANSION {
            Err(E::custom("the aliases expand to more than the limit of 16 MiB"))
        } else {
            Ok(())
        }
    }
}

macro_rules! weigh_scalars {
    ($($method:ident($($type:ty)?))+) => {$(
        fn $method<E: de::Error>(self $(, _: $type)?) -> Result<(), E> {
            self.add(0)
        }
    )+};
}

impl<'de> Visitor<'de> for Weigh<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value without a !tag")
    }

    weigh_scalars!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_unit() visit_none());

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self)?.is_some() {}
        self.add(0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) =
            map.next_key_seed(CheckKey(&|key| seen.contains(key).then(|| format!("`{key}` is given twice"))))?
        {
            self.add(key.len())?;
            seen.insert(key);
            map.next_value_seed(self)?;
        }
        self.add(0)
    }
}
