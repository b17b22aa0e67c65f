//! A folder in ONNX's test-data layout: `model.onnx`, and `test_data_set_N/` with `input_N.pb` and `output_N.pb`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use prost::Message;

use super::forms::Forms;
use super::onnx::{self, Element, ModelProto, Tensor, TensorProto};
use super::rewrite;
use crate::files;
use crate::terms::{Precision, Settings};

const SET_PREFIX: &str = "test_data_set_";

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
}

pub struct DataSet {
    pub name: String,
    pub inputs: Vec<(String, Tensor<'static>)>,
    pub outputs: Vec<(String, Tensor<'static>)>,
}

impl TestData {
    /// Each such folder at or below `root`.
    pub fn find(root: &Path) -> Result<Vec<PathBuf>> {
        let graphs = files::walk(root, |name| !name.starts_with(SET_PREFIX))?
            .into_iter()
            .filter(|path| path.ends_with("model.onnx"));
        let folders = graphs.filter_map(|graph| Some(graph.parent()?.to_owned()));
        Ok(folders.filter(|folder| sets_in(folder).is_ok_and(|sets| !sets.is_empty())).collect())
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let graph = std::path::absolute(folder)?.join("model.onnx");
        let model = onnx::read(&graph)?;
        let inputs = model.graph.fed_inputs();
        let ports = || inputs.iter().copied().chain(&model.graph.output);
        let unsupported = ports().find(|port| port.element().is_none_or(|element| element.bits() < 8));
        let casts_to_f16 = model.graph.all_nodes().any(|node| node.int("to") == Some(Element::F16 as i64));
        let narrow = casts_to_f16 || ports().any(|port| port.element() == Some(Element::F16));
        Ok(Self {
            settings: Settings {
                precision: if narrow { Precision::F16 } else { Precision::F32 },
                // Stored outputs are exact, so only a node that asks for int8 gets it.
                accuracy_level: rewrite::declared_accuracy_level(&model).unwrap_or(0),
                ..Settings::default()
            },
            gap: unsupported
                .map(|_| "only tensors of booleans, integers and floats of 16 bits or more are supported".into()),
            forms: Forms::rarest(&model.graph),
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            outputs: model.graph.output.iter().map(|output| output.name.clone()).collect(),
            sets: sets_in(folder)?,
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
        onnx::write(model, &folder.join("model.onnx"))
    }

    pub fn read_sets(&self) -> Result<Vec<DataSet>> {
        let set = |folder: &PathBuf| {
            let (inputs, outputs) =
                (read_tensors(folder, "input", &self.inputs)?, read_tensors(folder, "output", &self.outputs)?);
            Ok(DataSet { name: folder.file_name().unwrap_or_default().to_string_lossy().into(), inputs, outputs })
        };
        self.sets.iter().map(set).collect()
    }
}

fn sets_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut sets = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sets.retain(|set| {
        set.is_dir() && set.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SET_PREFIX))
    });
    sets.sort();
    Ok(sets)
}

/// A tensor goes to the port of its own name, or else to the port of its number. Every port needs one.
fn read_tensors(folder: &Path, role: &str, ports: &[String]) -> Result<Vec<(String, Tensor<'static>)>> {
    let mut tensors: Vec<(String, Tensor)> = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let path = folder.join(format!("{role}_{index}.pb"));
        let read = || -> Result<_> {
            let stored = TensorProto::decode(bytes::Bytes::from(std::fs::read(&path)?))?;
            Ok((
                ports.iter().find(|port| **port == stored.name).unwrap_or(port).clone(),
                onnx::weights_of(&stored, folder)?.into_owned(),
            ))
        };
        let (name, tensor) = read().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(tensors.iter().all(|(other, _)| *other != name), "{} has two {role}s for `{name}`", folder.display());
        tensors.push((name, tensor));
    }
    Ok(tensors)
}
