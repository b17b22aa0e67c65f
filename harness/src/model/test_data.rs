//! A folder in ONNX's test-data layout: `model.onnx`, and `test_data_set_N/` with `input_N.pb` and `output_N.pb`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use serde::Serialize;
use serde_json::Value;

use super::forms::Forms;
use super::onnx::{self, Element, ModelProto, Tensor, TensorProto};
use super::rewrite;
use crate::files::{self, MIB};
use crate::terms::{Precision, Settings};

const SET_PREFIX: &str = "test_data_set_";
const GRAPH: &str = "model.onnx";
const TOLERANCE: &str = "data.json";

pub struct TestData {
    pub graph: PathBuf,
    /// Its precision and accuracy level.
    pub settings: Settings,
    /// Why epdiff cannot feed it or read its outputs, if it cannot.
    pub gap: Option<String>,
    pub(super) forms: Forms,
    inputs: Vec<String>,
    outputs: Vec<String>,
    sets: Vec<PathBuf>,
    tolerance: Option<Tolerance>,
}

pub struct DataSet {
    pub name: String,
    pub inputs: Vec<(String, Tensor<'static>)>,
    pub outputs: Vec<(String, Tensor<'static>)>,
    /// The folder's own, if it states one.
    pub tolerance: Option<Tolerance>,
}

/// A value may be off by `atol` plus `rtol` times the stored one.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}

impl TestData {
    /// Each folder at or below `root` that has a data set.
    pub fn find(root: &Path) -> Result<Vec<PathBuf>> {
        let mut folders = indexmap::IndexSet::new();
        for file in files::walk(root, |_| true)? {
            let set = file.parent().filter(|folder| *folder != root && is_named_as_set(folder));
            folders.extend(set.or(is_graph(&file).then_some(&*file)).and_then(Path::parent).map(Path::to_owned));
        }
        Ok(folders.into_iter().filter(|folder| sets_in(folder).is_ok_and(|sets| !sets.is_empty())).collect())
    }

    /// Each folder at or below `root` that has the graph and no data set.
    pub fn find_bare(root: &Path) -> Result<Vec<PathBuf>> {
        let graphs = files::walk(root, |_| true)?.into_iter().filter(|path| path.ends_with(GRAPH));
        let folders = graphs.filter_map(|graph| Some(graph.parent()?.to_owned()));
        Ok(folders.filter(|folder| sets_in(folder).is_ok_and(|sets| sets.is_empty())).collect())
    }

    /// `model.onnx`, or else the folder's only graph.
    pub fn graph_in(folder: &Path) -> Result<PathBuf> {
        let graphs = entries(folder, is_graph)?;
        match (graphs.iter().find(|graph| graph.ends_with(GRAPH)), &graphs[..]) {
            (Some(graph), _) | (None, [graph]) => Ok(graph.clone()),
            _ => bail!("{} has test data, but no {GRAPH}", files::shortest(folder).display()),
        }
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let graph = Self::graph_in(&std::path::absolute(folder)?)?;
        let model = onnx::read(&graph)?;
        let inputs = model.graph.fed_inputs();
        let ports = || inputs.iter().copied().chain(&model.graph.output);
        let unsupported = ports().find(|port| port.element().is_none_or(|element| element.bits() < 8));
        let casts_to_f16 = model.graph.all_nodes().any(|node| node.int("to") == Some(Element::F16 as i64));
        let narrow = casts_to_f16 || ports().any(|port| port.element() == Some(Element::F16));
        let sets = sets_in(folder)?;
        let mut gap = match unsupported {
            Some(_) => Some("only tensors of booleans, integers and floats of 16 bits or more are supported"),
            None => sets.is_empty().then_some("it has no test_data_set_N folder"),
        };
        for set in &sets {
            let mut count = inputs.len();
            while count < model.graph.input.len() && set.join(format!("input_{count}.pb")).exists() {
                if !repeats_its_initializer(&model.graph, set, count)? {
                    gap = Some("an input that overrides an initializer is not supported");
                }
                count += 1;
            }
            check_files(set, "input", count)?;
            check_files(set, "output", model.graph.output.len())?;
        }
        Ok(Self {
            settings: Settings {
                precision: if narrow { Precision::F16 } else { Precision::F32 },
                // Stored outputs are exact, so only a node that asks for int8 gets it.
                accuracy_level: rewrite::declared_accuracy_level(&model).unwrap_or(0),
                block_size: model
                    .graph
                    .all_nodes()
                    .filter_map(block_size)
                    .max()
                    .unwrap_or(Settings::default().block_size),
                ..Settings::default()
            },
            gap: gap.map(String::from),
            forms: Forms::rarest(&model.graph),
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            outputs: model.graph.output.iter().map(|output| output.name.clone()).collect(),
            tolerance: read_tolerance(&folder.join(TOLERANCE))?,
            sets,
            graph,
        })
    }

    pub fn write(folder: &Path, model: ModelProto, sets: &[DataSet]) -> Result<()> {
        for (number, set) in sets.iter().enumerate() {
            for (role, tensors) in [("input", &set.inputs), ("output", &set.outputs)] {
                for (index, (name, tensor)) in tensors.iter().enumerate() {
                    let path = folder.join(format!("{SET_PREFIX}{number}/{role}_{index}.pb"));
                    files::write(&path, tensor.clone().into_proto(name).encode_to_vec())?;
                }
            }
        }
        if let Some(tolerance) = sets.iter().find_map(|set| set.tolerance) {
            files::write_json(&folder.join(TOLERANCE), &tolerance)?;
        }
        onnx::write(model, &folder.join(GRAPH))
    }

    pub fn read_sets(&self) -> Result<Vec<DataSet>> {
        let set = |folder: &PathBuf| {
            let (inputs, outputs) =
                (read_tensors(folder, "input", &self.inputs)?, read_tensors(folder, "output", &self.outputs)?);
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into();
            Ok(DataSet { name, inputs, outputs, tolerance: self.tolerance })
        };
        self.sets.iter().map(set).collect()
    }
}

fn block_size(node: &onnx::Node) -> Option<usize> {
    node.int("block_size").filter(|_| node.op_type == "MatMulNBits")?.try_into().ok()
}

fn is_graph(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "onnx")
}

fn sets_in(folder: &Path) -> Result<Vec<PathBuf>> {
    entries(folder, |path| path.is_dir() && is_named_as_set(path))
}

fn is_named_as_set(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SET_PREFIX))
}

/// In order of name, and without hidden ones, such as the `._` twins that macOS puts in archives.
fn entries(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && is_wanted(&entry.path()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Older exporters list every weight as an input, and some store it as one too.
fn repeats_its_initializer(graph: &onnx::Graph, set: &Path, index: usize) -> Result<bool> {
    let (name, given) = read_tensor(set, "input", index)?;
    let own = graph.weight(&name).or(graph.weight(&graph.input[index].name).filter(|_| name.is_empty()));
    Ok(own.and_then(|own| onnx::weights_of(own, set.parent()?).ok()).is_some_and(|own| own == given))
}

/// A file that nothing read would leave a part of the test undone.
fn check_files(set: &Path, role: &str, count: usize) -> Result<()> {
    let needed = Vec::from_iter((0..count).map(|index| set.join(format!("{role}_{index}.pb"))));
    if let Some(missing) = needed.iter().find(|path| !path.exists()) {
        bail!("{} is missing", missing.display());
    }
    let is_of_role = |name: &str| name.starts_with(&format!("{role}_")) && name.ends_with(".pb");
    let stored = entries(set, |path| path.file_name().is_some_and(|name| is_of_role(&name.to_string_lossy())))?;
    match stored.iter().find(|path| !needed.contains(path)) {
        Some(surplus) => bail!("{} is one more {role} than the graph has", surplus.display()),
        None => Ok(()),
    }
}

/// Where it gives only one of the two, the other is ONNX's default.
fn read_tolerance(path: &Path) -> Result<Option<Tolerance>> {
    let stated: Value = if path.exists() { files::read_json(path, MIB)? } else { Value::Null };
    let size = |key: &str| {
        let size = stated.get(key).map(|value| value.as_f64().filter(|size| *size >= 0.0));
        size.map(|size| size.with_context(|| format!("{key} in {} must be a number from 0 up", path.display())))
            .transpose()
    };
    let (rtol, atol) = (size("rtol")?, size("atol")?);
    Ok(rtol.or(atol).map(|_| Tolerance { rtol: rtol.unwrap_or(1e-3), atol: atol.unwrap_or(1e-7) }))
}

/// A tensor goes to the port of its own name, or else to the port of its number. Every port needs one.
fn read_tensors(folder: &Path, role: &str, ports: &[String]) -> Result<Vec<(String, Tensor<'static>)>> {
    let mut tensors: Vec<(String, Tensor)> = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let (name, tensor) = read_tensor(folder, role, index)?;
        let name = if ports.contains(&name) { name } else { port.clone() };
        ensure!(tensors.iter().all(|(other, _)| *other != name), "{} has two {role}s for `{name}`", folder.display());
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

fn read_tensor(set: &Path, role: &str, index: usize) -> Result<(String, Tensor<'static>)> {
    let path = set.join(format!("{role}_{index}.pb"));
    let read = || -> Result<_> {
        let stored = TensorProto::decode(bytes::Bytes::from(std::fs::read(&path)?))?;
        Ok((stored.name.clone(), onnx::weights_of(&stored, set)?.into_owned()))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
