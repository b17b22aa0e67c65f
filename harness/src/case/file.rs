//! Reads a case file's keys.

use std::path::Path;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::matrix::{Axis, Matrix, Sample};
use super::resolve::{Assignment, Key, Override, Resolver};
use super::yaml::{Document, Mistake, Node};
use super::{Case, Names};
use crate::model::{HubId, Model};
use crate::terms::{Condition, Family, Network, OptionKey, SESSION, Setting, Shape, provider_name, unknown};

pub(super) const KEYS: [&str; 10] = [
    "description",
    "model",
    "providers",
    "provider_options",
    "session_options",
    "matrix",
    "exclude",
    "include",
    "sample",
    "slow_on_software",
];

#[derive(Default)]
pub struct CaseFile {
    model: Option<Arc<Model>>,
    providers: Names,
    slow_on_software: Vec<Condition>,
    matrix: Matrix,
    network: Network,
}

impl CaseFile {
    pub fn read(
        document: &Document,
        model: Option<Arc<Model>>,
        provider_names: &[&str],
        network: Network,
    ) -> Result<Self> {
        let (mut file, root) = (Self { model, network, ..Self::default() }, document.root());
        for (key, node) in document.until_full(document.keep(root.entries()).unwrap_or_default()) {
            document.keep(file.read_entry(document, &key, &node, provider_names));
        }
        document.check()?;
        if file.model.is_none() {
            document.keep::<()>(Err(root.mistake("a case needs a model, as in `model: {fixture: llama}`")));
        }
        document.check()?;
        Ok(file)
    }

    /// It has no known failures yet, and no snapshot.
    pub fn into_case(self, name: &str, document: &Document, overrides: &[Override]) -> Result<Case> {
        let Self { model, providers, slow_on_software, mut matrix, .. } = self;
        let (model, path) = (model.context("a case has a model")?, document.path.clone());
        matrix.apply(overrides);
        let variants = matrix.expand(&Resolver::new(&model, path.parent().unwrap_or(Path::new(""))), document);
        document.check()?;
        let (known, snapshot) = Default::default();
        Ok(Case {
            name: name.into(),
            path,
            model,
            providers,
            slow_on_software,
            variants,
            known,
            snapshot,
            unreferenced: false,
            built_in: false,
        })
    }

    fn read_options(&mut self, provider: &str, options: &Node) -> Result<(), Mistake> {
        for (key, node) in options.entries()? {
            let key = OptionKey::new(provider, &key).map_err(|cause| node.mistake_in_key(cause))?;
            self.matrix.fixed.push(assignment(&Key::Option(key), &node)?);
        }
        Ok(())
    }

    fn read_entry(
        &mut self,
        document: &Document,
        key: &str,
        node: &Node,
        provider_names: &[&str],
    ) -> Result<(), Mistake> {
        match key {
            "description" => drop(node.scalar()?),
            "model" => {
                self.model = Some(model(node, document.path.parent().unwrap_or(Path::new("")), self.network)?.into())
            }
            "providers" => self.providers = providers(node, provider_names)?,
            "slow_on_software" if matches!(node.scalar().as_deref(), Ok("true" | "false")) => {
                self.slow_on_software.extend((node.scalar()? == "true").then(Condition::default));
            }
            "slow_on_software" => self.slow_on_software = conditions(node)?,
            "sample" => self.matrix.sample = sample(node)?,
            "exclude" => self.matrix.exclude.extend(conditions(node)?),
            "include" => {
                for item in node.items().iter().filter(|item| !item.is_null()) {
                    let axes =
                        document.until_full(item.entries()?).filter_map(|(key, node)| document.keep(axis(&key, &node)));
                    self.matrix.include.push(axes.collect());
                }
            }
            "matrix" => {
                self.matrix.place = node.place.clone();
                for (key, node) in document.until_full(node.entries()?) {
                    match &*key {
                        "exclude" | "include" | "sample" => self.read_entry(document, &key, &node, provider_names)?,
                        _ => self.matrix.axes.extend(document.keep(axis(&key, &node))),
                    }
                }
            }
            "provider_options" => {
                for (provider, options) in node.entries()? {
                    self.read_options(&provider, &options)?;
                }
            }
            "session_options" => self.read_options(SESSION, node)?,
            _ if key.contains('.') && !key.starts_with('.') => {
                self.matrix.fixed.push(assignment(&key.parse().map_err(|cause| node.mistake_in_key(cause))?, node)?)
            }
            // Such keys hold anchors.
            _ if key.starts_with("x-") || key.starts_with('.') => {}
            _ => {
                let setting = Setting::named(key)
                    .map_err(|_| node.mistake_in_key(unknown("key", key, KEYS.into_iter().chain(Setting::names()))))?;
                if node.is_list() && key != "tokens" {
                    return Err(
                        node.mistake(format!("`{key}` takes one value here; to sweep it, put it under `matrix`"))
                    );
                }
                self.matrix.fixed.push(assignment(&Key::Setting(setting), node)?);
            }
        }
        Ok(())
    }
}

fn model(node: &Node, folder: &Path, network: Network) -> Result<Model, Mistake> {
    let entries = node.entries().unwrap_or_default();
    let mut models = entries.iter().map(|(key, value)| match &**key {
        "fixture" => {
            let name = value.scalar()?;
            let family = name
                .parse::<Family>()
                .map_err(|_| value.mistake(unknown("fixture", &name, Family::NAMES.iter().copied())));
            family.map(Model::fixture)
        }
        "path" => Model::open(&relative_to(folder, value.text()?)).map_err(|error| value.mistake(format!("{error:#}"))),
        "hub" => {
            let fetched = value.text()?.parse().and_then(|id: HubId| id.fetch(network));
            fetched.and_then(|(file, _)| Model::open(&file)).map_err(|error| value.mistake(format!("{error:#}")))
        }
        _ if Setting::named(key).is_ok() => {
            Err(value.mistake_in_key(format!("`{key}` is a setting, and goes beside `model`, not in it")))
        }
        _ => Err(value.mistake_in_key(unknown("key", key, ["fixture", "path", "hub"]))),
    });
    match (models.next().transpose()?, models.next().transpose()?) {
        (Some(model), None) => Ok(model),
        _ => Err(node.mistake("a model is one of `{fixture: NAME}`, `{path: PATH}` and `{hub: OWNER/NAME}`")),
    }
}

/// A case that was written on Windows runs anywhere.
pub fn relative_to(folder: &Path, path: &str) -> std::path::PathBuf {
    folder.join(path.replace('\\', "/"))
}

fn sample(node: &Node) -> Result<Sample, Mistake> {
    match &*node.scalar()? {
        "all" => Ok(Sample::All),
        "pairwise" => Ok(Sample::Pairwise),
        other => Err(node.mistake(unknown("value", other, ["all", "pairwise"]))),
    }
}

fn axis(key: &str, node: &Node) -> Result<Axis, Mistake> {
    let key: Key = key.parse().map_err(|cause| node.mistake_in_key(cause))?;
    // A list of ids is one prompt. It is several only if its items hold several ids themselves.
    let is_one_id = |item: &Node| item.scalar().is_ok_and(|text| !text.trim().contains([' ', ',']));
    let one_prompt = key.is("tokens") && node.items().iter().all(is_one_id);
    let items = if one_prompt { vec![node.clone()] } else { node.items() };
    if items.is_empty() {
        return Err(node.mistake(format!("`{key}` has no values to sweep")));
    }
    items.iter().map(|item| assignment(&key, item)).collect()
}

fn assignment(key: &Key, node: &Node) -> Result<Assignment, Mistake> {
    let text = match key {
        _ if key.is("tokens") => node.items().iter().map(Node::scalar).collect::<Result<Vec<_>, _>>()?.join(" "),
        Key::Setting(setting) if setting.shape == Shape::Text => node.text()?.into(),
        _ => node.scalar()?,
    };
    Assignment::new(key.clone(), &text, Some(node.place.clone()))
}

pub fn providers(node: &Node, valid: &[&str]) -> Result<Names, Mistake> {
    let name = |item: &Node| {
        let name = provider_name(&item.scalar()?);
        let takes_one = valid.iter().any(|valid| Names(vec![name.clone()]).take(valid));
        if takes_one { Ok(name) } else { Err(item.mistake(unknown("provider", &name, valid.iter().copied()))) }
    };
    node.items().iter().map(name).collect::<Result<_, _>>().map(Names)
}

/// One condition, or a list of which any may hold.
pub fn conditions(node: &Node) -> Result<Vec<Condition>, Mistake> {
    let condition = |node: &Node| {
        let mut condition = Condition::default();
        for (name, values) in node.entries()? {
            if !Condition::names().any(|valid| valid == name) {
                return Err(values.mistake_in_key(unknown("setting", &name, Condition::names())));
            }
            if values.items().is_empty() {
                return Err(values.mistake(format!("`{name}` needs a value")));
            }
            for value in values.items() {
                condition.allow(&name, &value.scalar()?).map_err(|cause| value.mistake(cause))?;
            }
        }
        Ok(condition)
    };
    node.items().iter().filter(|item| !item.is_null()).map(condition).collect()
}
