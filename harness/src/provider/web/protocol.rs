//! What the worker and `page.mjs` say to each other. Each way, a message is the length of its header
//! (four bytes, little-endian), the header in JSON, and the bytes of each tensor that the header lists.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Api;
use crate::model::onnx::{Element, Tensor};
use crate::terms::Failure;

#[derive(Serialize)]
#[serde(tag = "name", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Command<'a> {
    /// Imports the package. Answers with [`Versions`].
    Load { api: Api, bundle: &'a str, threads: Option<usize> },
    /// Replaces the session and keeps what is held. `data` pairs each path in the graph with its address.
    Open { graph: &'a str, data: Vec<(String, String)>, options: &'a Options, dimensions: &'a Dimensions },
    /// Answers with the device of the open session, which is then never released.
    Settle,
    /// Drops the session and all that is held.
    Close,
    /// Keeps the message's tensor.
    Hold { shared: bool },
    /// Answers with a tensor.
    Held { input: &'a str },
    /// Feeds the message's tensors, and answers with [`Ran`] and `outputs`. `cache` pairs each past with its present.
    Run { cache: Vec<(&'a str, &'a str)>, outputs: &'a [&'a str] },
}

/// Values for the symbols in a graph's shapes.
pub type Dimensions = BTreeMap<String, usize>;

#[derive(Default, Serialize)]
pub struct Options {
    /// `InferenceSession.SessionOptions`
    pub session: serde_json::Value,
    pub provider: BTreeMap<String, String>,
    /// Outputs that stay on the GPU, if there is one.
    pub resident: Vec<String>,
}

#[derive(Deserialize)]
pub struct Versions {
    pub runtime: String,
    pub browser: String,
}

#[derive(Deserialize)]
pub struct Ran {
    /// Of a session's first run only.
    pub profile: Option<String>,
    /// Of each tensor that is now held.
    pub shapes: HashMap<String, Vec<usize>>,
}

#[derive(Deserialize)]
pub struct Reply {
    #[serde(default)]
    pub value: serde_json::Value,
    pub failure: Option<Failure>,
    /// The console since the last reply.
    pub log: Vec<String>,
}

pub type Tensors = Vec<(String, Tensor<'static>)>;

#[derive(Serialize, Deserialize)]
struct Header<T> {
    body: T,
    tensors: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    element: Element,
    shape: Vec<usize>,
    size: usize,
}

pub fn encode(body: &impl Serialize, tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let entry = |(name, tensor): &(&str, &Tensor)| Entry {
        name: (*name).into(),
        element: tensor.element,
        shape: tensor.shape.clone(),
        size: tensor.bytes.len(),
    };
    let header = serde_json::to_vec(&Header { body, tensors: tensors.iter().map(entry).collect() })?;
    let length = u32::try_from(header.len())?.to_le_bytes();
    let parts = [&length[..], &header].into_iter().chain(tensors.iter().map(|(_, tensor)| &*tensor.bytes));
    Ok(parts.collect::<Vec<_>>().concat())
}

pub fn decode(mut message: impl Read) -> std::io::Result<(Reply, Tensors)> {
    let mut take = |size: usize| {
        let mut bytes = vec![0; size];
        message.read_exact(&mut bytes).map(|()| bytes)
    };
    let length = u32::from_le(bytemuck::pod_read_unaligned(&take(4)?));
    let header: Header<Reply> = serde_json::from_slice(&take(length as usize)?)?;
    let tensors = header.tensors.into_iter().map(|Entry { name, element, shape, size }| {
        take(size).map(|bytes| (name, Tensor { element, shape, bytes: bytes.into() }))
    });
    Ok((header.body, tensors.collect::<Result<_, _>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_cross_whole_or_not_at_all() {
        let logits = Tensor::floats(Element::F32, &[1, 2], &[f32::NAN, -0.0]);
        let empty = Tensor::floats(Element::F16, &[1, 0], &[]);
        let message = encode(&serde_json::json!({"log": []}), &[("empty", &empty), ("logits", &logits)]).unwrap();
        assert_eq!(decode(&message[..]).unwrap().1, [("empty".into(), empty), ("logits".into(), logits)]);
        assert!(decode(&message[..message.len() - 1]).is_err());
    }
}
