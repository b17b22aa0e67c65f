//! Reading and writing models, with weights inside the file or beside it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use prost::Message;

use super::*;

/// Protocol buffers end at 2 GB; a model with more weights than this keeps them beside it.
const INLINE_LIMIT: usize = 1 << 30;

/// Mapped, so that weights are never loaded only to be skipped.
pub fn map(path: &Path) -> Result<Bytes> {
    // SAFETY: the mapping is read-only. As for the runtime, which maps weights too, a model must not change during a run.
    let mapped = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
    let bytes = Bytes::from_owner(mapped.with_context(|| format!("cannot read {}", path.display()))?);
    refuse_pointer(path, &bytes)?;
    Ok(bytes)
}

pub fn read(path: &Path) -> Result<ModelProto> {
    let bytes = map(path)?;
    let model = ModelProto::decode(bytes)
        .with_context(|| format!("{} is not an ONNX model, or is cut short", path.display()))?;
    ensure!(
        !model.graph.output.is_empty() && model.opset_import.iter().any(|opset| opset.version > 0),
        "{} is not an ONNX model, or is cut short",
        path.display()
    );
    Ok(model)
}

fn refuse_pointer(path: &Path, start: &[u8]) -> Result<()> {
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "{} is a Git LFS pointer; run `git lfs pull`",
        path.display()
    );
    Ok(())
}

pub fn write(mut model: ModelProto, path: &Path) -> Result<()> {
    spill_past(INLINE_LIMIT, &mut model, path)?;
    let encoded = model.encode_to_vec();
    // It may map this very file, which Windows would then not replace.
    drop(model);
    // Replaced and not overwritten, since the name could be a link to the user's weights.
    crate::files::write(path, encoded)
}

/// If the model is larger than `limit`, moves its weights into a new file beside where it will be.
pub fn spill_past(limit: usize, model: &mut ModelProto, path: &Path) -> Result<()> {
    if model.encoded_len() <= limit {
        return Ok(());
    }
    // The model may have come from epdiff, and have such a file already.
    let name = (0..).map(|number| format!("epdiff-{number}.data")).find(|name| !path.with_file_name(name).exists());
    let mut data = DataFile::create(path.parent().context("a file has a folder")?, &name.unwrap_or_default())?;
    model.graph.initializer.iter_mut().try_for_each(|tensor| data.take(tensor))?;
    data.finish()
}

/// A file of weights beside a graph.
pub struct DataFile {
    name: String,
    writer: BufWriter<File>,
}

impl DataFile {
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        Ok(Self { name: name.into(), writer: BufWriter::new(File::create_new(folder.join(name))?) })
    }

    /// Moves a tensor's bytes here, unless it is small enough to be a shape that the runtime must see.
    pub fn take(&mut self, tensor: &mut TensorProto) -> Result<()> {
        if tensor.raw_data.len() <= 4096 {
            return Ok(());
        }
        // Aligned, so that the runtime can map each tensor.
        let offset = self.writer.stream_position()?.next_multiple_of(1 << 16);
        let bytes = std::mem::take(&mut tensor.raw_data);
        self.writer.seek(SeekFrom::Start(offset))?;
        self.writer.write_all(&bytes)?;
        let entries =
            [("location", self.name.clone()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        tensor.external_data = entries.map(|(key, value)| Entry { key: key.into(), value }).into();
        tensor.data_location = 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

struct Extent {
    file: PathBuf,
    offset: u64,
    length: Option<u64>,
}

fn extent(tensor: &TensorProto) -> Result<Option<Extent>> {
    // The runtime would take the last of two, and only one is checked here.
    let keys: BTreeSet<&String> = tensor.external_data.iter().map(|entry| &entry.key).collect();
    ensure!(keys.len() == tensor.external_data.len(), "`{}` says twice where its weights are", tensor.name);
    let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let Some(file) = entry("location")
        .map(|file| Path::new(file).components().filter(|part| *part != Component::CurDir).collect::<PathBuf>())
    else {
        return Ok(None);
    };
    let stays_inside = file.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(stays_inside, "the weights of `{}` are outside the model's folder, in {}", tensor.name, file.display());
    let number = |key| {
        entry(key).map(|text| text.parse()).transpose().with_context(|| format!("`{}` has a bad {key}", tensor.name))
    };
    Ok(Some(Extent { file, offset: number("offset")?.unwrap_or(0), length: number("length")? }))
}

/// The files that hold the model's weights, relative to `folder`, each checked to be whole.
pub fn external_files(model: &ModelProto, folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let constants =
        model.graph.all_nodes().flat_map(|node| &node.attribute).filter_map(|attribute| attribute.t.as_ref());
    let weights = model.graph.with_subgraphs().into_iter().flat_map(|graph| &graph.initializer);
    let mut files = BTreeSet::new();
    for tensor in weights.chain(constants) {
        let Some(extent) = extent(tensor)? else { continue };
        let path = folder.join(&extent.file);
        let size =
            fs::metadata(&path).with_context(|| format!("the model's weights are missing: {}", path.display()))?.len();
        if size < extent.offset.saturating_add(extent.length.unwrap_or(0)) {
            let mut start = Vec::new();
            File::open(&path)?.take(64).read_to_end(&mut start)?;
            refuse_pointer(&path, &start)?;
            bail!("{} is cut short", path.display());
        }
        files.insert(extent.file);
    }
    Ok(files)
}

/// A tensor's values, wherever and however the file stores them.
pub fn weights_of<'a>(tensor: &'a TensorProto, folder: &Path) -> Result<Tensor<'a>> {
    let element = Element::from_repr(tensor.data_type)
        .with_context(|| format!("element type {} is not supported", tensor.data_type))?;
    let shape = tensor.dims.iter().map(|dim| usize::try_from(*dim)).collect::<Result<Vec<_>, _>>()?;
    let size = shape
        .iter()
        .try_fold(element.bits(), |bits, dim| bits.checked_mul(*dim))
        .context("a tensor is too large")?
        .div_ceil(8);
    let narrow = |values: &[u8], width: usize| {
        values.chunks(width).flat_map(|value| &value[..element.bits().div_ceil(8).min(width)]).copied().collect()
    };
    let bytes = if let Some(extent) = extent(tensor)? {
        let (mut file, mut bytes) = (File::open(folder.join(extent.file))?, Vec::new());
        file.seek(SeekFrom::Start(extent.offset))?;
        file.take(size as u64).read_to_end(&mut bytes)?;
        bytes.into()
    } else if !tensor.raw_data.is_empty() {
        tensor.raw_data[..].into()
    } else {
        match element {
            Element::F32 => bytemuck::cast_slice(&tensor.float_data).into(),
            Element::F64 => bytemuck::cast_slice(&tensor.double_data).into(),
            Element::I64 => bytemuck::cast_slice(&tensor.int64_data).into(),
            Element::U32 | Element::U64 => narrow(bytemuck::cast_slice(&tensor.uint64_data), 8),
            _ => narrow(bytemuck::cast_slice(&tensor.int32_data), 4),
        }
    };
    let values = Tensor { element, shape, bytes };
    ensure!(
        values.bytes.len() == size,
        "`{}` has {} bytes where its shape needs {size}",
        tensor.name,
        values.bytes.len()
    );
    Ok(values)
}

/// Reads a model's weights into it, so that it needs no file beside it.
pub fn inline_weights(model: &mut ModelProto, folder: &Path) -> Result<()> {
    model.graph.edit_all(&mut |graph| {
        let constants = graph.node.iter_mut().flat_map(|node| &mut node.attribute).flat_map(|value| &mut value.t);
        for tensor in graph.initializer.iter_mut().chain(constants).filter(|tensor| !tensor.external_data.is_empty()) {
            *tensor = weights_of(tensor, folder)?.into_owned().into_proto(&tensor.name);
        }
        Ok(())
    })
}
