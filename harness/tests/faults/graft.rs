//! Changes a model behind the harness's back, inside the worker.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use epdiff::model::onnx::{self, Attribute, Builder, Element, Node, Tensor};
use epdiff::model::{Basis, Export, Recipe};
use epdiff::provider::{Job, Sequence};
use epdiff::terms::Settings;

use crate::planted::FAULTS;

/// The provider option that names the fault. It never reaches the provider.
pub const OPTION: &str = "planted";
/// The error of a fault that finds nothing to change in this model.
pub const NOT_APPLICABLE: &str = "the fault does not apply";

pub fn intercept(job: &mut Job, scratch: &Path) -> Result<()> {
    let Some((_, name)) = job.options.provider.pop_if(|(key, _)| key == OPTION) else { return Ok(()) };
    let fault = FAULTS.iter().find(|fault| fault.name == name).context("no such fault")?;
    // A new name each time, or the worker would reuse its last session.
    let root = scratch.join("planted");
    let _ = std::fs::remove_dir_all(&root);
    std::fs::create_dir(&root)?;
    let folder = tempfile::tempdir_in(root)?.keep();
    let layout = job.recipe.write_onnx(&folder)?;
    if let Basis::Export(original) = &job.recipe.basis {
        for file in layout
            .data_files
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new("genai_config.json")])
            .filter(|file| !folder.join(file).exists())
        {
            std::fs::copy(original.with_file_name(file), folder.join(file))?;
        }
    }
    let mut model = onnx::read(&layout.graph)?;
    let before = (model.graph.clone(), serde_json::to_string(&job.sequences)?);
    let b = Builder::new(std::mem::take(&mut model.graph), model.opset(), "/planted");
    let mut graft = Graft { b, s: job.settings.clone(), sequences: &mut job.sequences, folder: &folder };
    (fault.plant)(&mut graft);
    model.graph = graft.b.graph;
    ensure!(before != (model.graph.clone(), serde_json::to_string(&job.sequences)?), NOT_APPLICABLE);

    let path = folder.join("planted.onnx");
    onnx::write(model, &path)?;
    job.recipe = Recipe::new(Basis::Export(path.clone()), &Export::open(&path)?.settings);
    Ok(())
}

/// Like a fault in a kernel, each edit applies to every node of the operator type that it names.
pub struct Graft<'a> {
    pub b: Builder,
    pub s: Settings,
    pub sequences: &'a mut Vec<Sequence>,
    folder: &'a Path,
}

impl Graft<'_> {
    /// `operator` may start with `*`, and then stands for every type that ends so.
    fn indices(&self, operator: &str) -> Vec<usize> {
        let is_named = |node: &Node| {
            operator.strip_prefix('*').map_or(node.op_type == operator, |end| node.op_type.ends_with(end))
        };
        (0..self.b.graph.node.len())
            .filter(|index| {
                is_named(&self.b.graph.node[*index]) && !self.b.graph.node[*index].name.starts_with("/planted")
            })
            .collect()
    }

    pub fn nodes(&mut self, operator: &str, edit: impl Fn(&mut Node)) {
        self.indices(operator).into_iter().for_each(|index| edit(&mut self.b.graph.node[index]));
    }

    pub fn set(&mut self, operator: &str, name: &str, value: impl Into<Attribute> + Copy) {
        self.nodes(operator, |node| _ = node.set(name, value));
    }

    /// Replaces an input, where it is given, by what `change` makes of it.
    pub fn input(&mut self, operator: &str, input: usize, change: impl Fn(&mut Self, &str) -> String) {
        for index in self.indices(operator) {
            if let Some(name) = self.b.graph.node[index].input.get(input).filter(|name| !name.is_empty()).cloned() {
                self.b.graph.node[index].input[input] = change(self, &name);
            }
        }
    }

    pub fn drop_input(&mut self, operator: &str, input: usize) {
        self.input(operator, input, |_, _| String::new());
    }

    /// Edits the bytes of a stored input.
    pub fn stored(&mut self, operator: &str, input: usize, edit: impl Fn(&mut Tensor)) {
        self.input(operator, input, |graft, name| {
            let Some(stored) = graft.b.graph.weight(name) else { return name.into() };
            let mut tensor = onnx::weights_of(stored, graft.folder).expect("the weights are whole").into_owned();
            edit(&mut tensor);
            graft.b.weight("edited", tensor)
        });
    }

    /// Changes a value for everything that reads it, the graph's outputs included.
    pub fn value(&mut self, name: &str, change: impl Fn(&mut Self, &str) -> String) {
        let Some(producer) = self.b.graph.producer(name) else { return };
        let right = format!("{name}/right");
        self.b.graph.node[producer]
            .output
            .iter_mut()
            .filter(|output| *output == name)
            .for_each(|output| output.clone_from(&right));
        let wrong = change(self, &right);
        self.b.op("Identity", &[&wrong]);
        self.b.name_last(name);
    }

    pub fn output(&mut self, operator: &str, change: impl Fn(&mut Self, &str) -> String) {
        for index in self.indices(operator) {
            self.value(&self.b.graph.node[index].out(), &change);
        }
    }

    pub fn times(&mut self, value: &str, factor: f32) -> String {
        let factor = self.b.float(self.s.precision.into(), factor);
        self.b.op("Mul", &[value, &factor])
    }

    pub fn with(&mut self, operator: &str, value: &str, constant: i64) -> String {
        let constant = self.b.int(constant);
        self.b.op(operator, &[value, &constant])
    }

    pub fn size(&mut self, value: &str, axis: i64) -> String {
        let shape = self.b.op("Shape", &[value]);
        self.with("Gather", &shape, axis)
    }

    /// 0, 1, ... along an axis of `value`, shaped to broadcast against it. The axis counts from the end.
    pub fn index(&mut self, value: &str, axis: i64) -> String {
        let (size, zero, one) = (self.size(value, axis), self.b.int(0), self.b.int(1));
        let range = self.b.op("Range", &[&zero, &size, &one]);
        self.b.reshape(&range, &[-1].into_iter().chain((1..-axis).map(|_| 1)).collect::<Vec<_>>())
    }

    /// The same, but 0 at the end of the axis.
    pub fn index_from_end(&mut self, value: &str, axis: i64) -> String {
        let (size, index) = (self.size(value, axis), self.index(value, axis));
        let behind = self.b.op("Sub", &[&size, &index]);
        self.with("Sub", &behind, 1)
    }

    /// Each row's position in the sequence.
    pub fn position(&mut self, value: &str) -> String {
        let (total, behind) = (self.size("attention_mask", 1), self.index_from_end(value, -2));
        let count = self.b.op("Sub", &[&total, &behind]);
        self.with("Sub", &count, 1)
    }

    pub fn is_decoding(&mut self) -> String {
        let tokens = self.size("input_ids", 1);
        self.with("Equal", &tokens, 1)
    }

    /// Zeroes `value` where `index` compares so with `limit`, and where `also` holds, if it is given.
    pub fn zero(&mut self, value: &str, index: &str, (comparison, limit): (&str, i64), also: Option<&str>) -> String {
        let mut wrong = self.with(comparison, index, limit);
        if let Some(also) = also {
            wrong = self.b.op("And", &[&wrong, also]);
        }
        let right = self.b.op("Not", &[&wrong]);
        let keep = self.b.cast(&right, self.s.precision.into());
        self.b.op("Mul", &[value, &keep])
    }

    pub fn round_trip(&mut self, value: &str, through: Element) -> String {
        let narrow = self.b.cast(value, through);
        self.b.cast(&narrow, self.s.precision.into())
    }
}

/// Gives each element the value of the one `by` places on.
pub fn shift(tensor: &mut Tensor, by: usize) {
    let bytes = by * tensor.element.bits() / 8 % tensor.bytes.len();
    tensor.bytes.to_mut().rotate_left(bytes);
}

pub fn each_byte(tensor: &mut Tensor, change: fn(u8) -> u8) {
    tensor.bytes.to_mut().iter_mut().for_each(|byte| *byte = change(*byte));
}

/// Calls `edit` with the bytes of each row, and those of one element.
pub fn each_row(tensor: &mut Tensor, edit: impl Fn(&mut [u8], usize)) {
    let (row, element) = (tensor.bytes.len() / tensor.shape[0], tensor.element.bits() / 8);
    tensor.bytes.to_mut().chunks_mut(row).for_each(|row| edit(row, element));
}
