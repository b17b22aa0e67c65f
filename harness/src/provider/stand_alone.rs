//! What an adapter needs to write a program that shows a fault without epdiff. The programs are fixed
//! text: whatever comes from a case or a model reaches them as data.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Job, Pass};
use crate::digest::tolerance_for;
use crate::files;
use crate::model::TestData;
use crate::model::onnx::Tensor;
use crate::terms::{ProviderInfo, ProviderSpec};

/// The folder of test data in a bundle, and that of the whole model.
pub const NODE: &str = "node";
pub const MODEL: &str = "model";

pub struct Reproduction<'a> {
    pub provider: &'a ProviderInfo,
    pub job: &'a Job,
    /// The bundle's files, with [`MODEL`] and perhaps [`NODE`] written.
    pub folder: &'a Path,
    /// What counts as the fault: the tolerance of a value of [`NODE`], or else the error of a row.
    pub limit: f32,
    /// The runtime's error, if that is the fault. Any other means that the program cannot run.
    pub error: Option<&'a str>,
    /// Runs the job on the reference, with every value.
    pub reference: &'a dyn Fn() -> Result<Vec<Pass>>,
}

pub struct Instructions {
    pub tracker: &'static str,
    /// To be typed in the bundle's folder.
    pub commands: Vec<String>,
    /// How to see a good result for comparison.
    pub control: &'static str,
}

pub(super) const ONNX_RUNTIME: &str = "https://github.com/microsoft/onnxruntime/issues";

impl Reproduction<'_> {
    /// The number of the device, if the provider was named with one.
    pub(super) fn device(&self) -> Option<usize> {
        self.provider.spec.parse::<ProviderSpec>().ok()?.device
    }

    /// A program knows the error by half of these, since a node that runs alone has another name and context.
    pub(super) fn error_words(&self) -> Option<BTreeSet<&str>> {
        self.error.map(telling_words)
    }

    /// Writes repro.py, with the start that every such script has.
    pub(super) fn write_python(&self, script: &str) -> Result<()> {
        files::write(
            &self.folder.join("repro.py"),
            script.replace("# epdiff: start", include_str!("repro_start.py").trim_end()),
        )
    }

    /// Writes repro.json: `about` with the tensors of [`NODE`] and what counts as the fault.
    pub(super) fn describe_node(&self, mut about: Value) -> Result<()> {
        ensure!(self.folder.join(NODE).exists(), "no step of the model could be traced on the CPU");
        let data = TestData::open(&self.folder.join(NODE))?;
        let set = data.read_sets()?.swap_remove(0);
        let list = |role: &str, tensors: &[(String, Tensor)]| -> Value {
            let describe = |(index, (name, tensor)): (usize, &(String, Tensor))| {
                let file = format!("{NODE}/{}/{role}_{index}.pb", set.name);
                json!({"name": name, "file": file, "type": tensor.element, "shape": tensor.shape, "bytes": tensor.bytes.len()})
            };
            tensors.iter().enumerate().map(describe).collect()
        };
        (about["inputs"], about["outputs"]) = (list("input", &set.inputs), list("output", &set.outputs));
        for (index, (_, stored)) in set.outputs.iter().enumerate() {
            let for_floats =
                |values: Vec<f64>| set.tolerance.unwrap_or_else(|| tolerance_for(&values, self.limit.into()));
            about["outputs"][index]["tolerance"] = json!(stored.to_f64().map(for_floats).unwrap_or_default());
        }
        about["error_words"] = json!(self.error_words());
        files::write_json(&self.folder.join("repro.json"), &about)
    }
}

/// The words of an error, less epdiff's context, the preamble that every failing node has, and paths.
fn telling_words(error: &str) -> BTreeSet<&str> {
    let own = error.split_once("Status Message:").or(error.split_once(": ")).map_or(error, |(_, own)| own);
    let parts = own.split_whitespace().filter(|part| !part.contains(['/', '\\']));
    parts.flat_map(|part| part.split(|c: char| !c.is_ascii_alphabetic())).filter(|word| word.len() > 3).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_known_by_its_own_words() {
        let words = |error| Vec::from_iter(telling_words(error));
        assert_eq!(words("feeding positions 0 to 23: std::bad_alloc"), ["alloc"]);
        let of_a_node = "feeding: Non-zero status code returned. Status Message: /src/gather.cc:9 index out of bounds";
        assert_eq!(words(of_a_node), ["bounds", "index"]);
    }
}
