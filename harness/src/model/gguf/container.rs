//! Reads a GGUF's header, and writes a whole one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Take, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::files::{self, MIB};

const MAGIC: [u8; 4] = *b"GGUF";
const VERSION: u32 = 3;
const ALIGNMENT: usize = 32;
/// The largest vocabularies take a tenth of this.
const LONGEST_HEADER: u64 = 128 * MIB;
const MOST_VALUES: u64 = 8_000_000;

/// One of ggml's tensor types. A user's file may hold any, so this is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element(pub u32);

impl Element {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const Q4_0: Self = Self(2);
    pub const Q8_0: Self = Self(8);
    pub const BF16: Self = Self(30);

    pub fn is_quantized(self) -> bool {
        const INTEGERS_AND_F64: std::ops::RangeInclusive<u32> = 24..=28;
        ![Self::F32, Self::F16, Self::BF16].contains(&self) && !INTEGERS_AND_F64.contains(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Float(f32),
    Flag(bool),
    Text(Vec<u8>),
    List(Vec<Value>),
}

impl Value {
    pub fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn count(&self) -> Option<usize> {
        if let Self::Integer(count) = self { usize::try_from(*count).ok() } else { None }
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

pub struct TensorInfo {
    pub name: String,
    pub element: Element,
    /// The fastest dimension first.
    pub shape: Vec<u64>,
}

pub struct Header {
    pub metadata: BTreeMap<String, Value>,
    pub tensors: Vec<TensorInfo>,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let header = Reader { file: BufReader::new(file).take(LONGEST_HEADER), values_left: MOST_VALUES }.header();
        header.with_context(|| format!("{} is not a valid GGUF file", path.display()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.metadata.get(key)?.text()?).ok()
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        self.metadata.get(key)?.count()
    }

    pub fn list(&self, key: &str) -> &[Value] {
        if let Some(Value::List(values)) = self.metadata.get(key) { values } else { &[] }
    }
}

/// No count in the file is trusted with an allocation: everything grows as it is read.
struct Reader {
    file: Take<BufReader<File>>,
    /// How many more values the lists may have. A byte of one takes far more in memory.
    values_left: u64,
}

impl Reader {
    fn header(&mut self) -> Result<Header> {
        ensure!(self.bytes()? == MAGIC, "it does not start with `GGUF`");
        let version = self.u32()?;
        ensure!((2..=VERSION).contains(&version), "its version is {version}, not 2 or 3");
        let (tensors, entries) = (self.u64()?, self.u64()?);
        let metadata = (0..entries).map(|_| self.entry()).collect::<Result<_>>()?;
        Ok(Header { metadata, tensors: (0..tensors).map(|_| self.tensor()).collect::<Result<_>>()? })
    }

    fn entry(&mut self) -> Result<(String, Value)> {
        let key = String::from_utf8(self.text()?)?;
        let value = match self.u32()? {
            9 => {
                let (kind, length) = (self.u32()?, self.u64()?);
                ensure!(length <= self.values_left, "its lists have more than {MOST_VALUES} values");
                self.values_left -= length;
                Value::List((0..length).map(|_| self.scalar(kind)).collect::<Result<_>>()?)
            }
            kind => self.scalar(kind)?,
        };
        Ok((key, value))
    }

    fn scalar(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => Value::Integer(u8::from_le_bytes(self.bytes()?).into()),
            1 => Value::Integer(i8::from_le_bytes(self.bytes()?).into()),
            2 => Value::Integer(u16::from_le_bytes(self.bytes()?).into()),
            3 => Value::Integer(i16::from_le_bytes(self.bytes()?).into()),
            4 => Value::Integer(self.u32()?.into()),
            5 => Value::Integer(i32::from_le_bytes(self.bytes()?).into()),
            6 => Value::Float(f32::from_le_bytes(self.bytes()?)),
            7 => Value::Flag(self.bytes()? != [0]),
            8 => Value::Text(self.text()?),
            10 | 11 => Value::Integer(i64::from_le_bytes(self.bytes()?)),
            12 => Value::Float(f64::from_le_bytes(self.bytes()?) as f32),
            _ => bail!("it has a value of the unknown type {kind}"),
        })
    }

    fn tensor(&mut self) -> Result<TensorInfo> {
        let name = String::from_utf8(self.text()?)?;
        let shape = (0..self.u32()?).map(|_| self.u64()).collect::<Result<_>>()?;
        let (element, _offset) = (Element(self.u32()?), self.u64()?);
        Ok(TensorInfo { name, element, shape })
    }

    fn text(&mut self) -> Result<Vec<u8>> {
        let (length, mut text) = (self.u64()?, Vec::new());
        ensure!(self.file.by_ref().take(length).read_to_end(&mut text)? as u64 == length, "its header is cut short");
        Ok(text)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).context("its header is cut short")?;
        Ok(bytes)
    }
}

pub struct Tensor {
    pub info: TensorInfo,
    pub bytes: Vec<u8>,
}

pub fn write(path: &Path, metadata: &[(String, Value)], tensors: &[Tensor]) -> Result<()> {
    let text = |text: &[u8]| [&(text.len() as u64).to_le_bytes(), text].concat();
    let mut header = [MAGIC, VERSION.to_le_bytes()].concat();
    header.extend([tensors.len(), metadata.len()].iter().flat_map(|count| (*count as u64).to_le_bytes()));
    for (key, value) in metadata {
        let (kind, bytes): (u32, Vec<u8>) = match value {
            Value::Integer(count) => (4, u32::try_from(*count)?.to_le_bytes().into()),
            Value::Float(number) => (6, number.to_le_bytes().into()),
            Value::Flag(flag) => (7, vec![u8::from(*flag)]),
            Value::Text(bytes) => (8, text(bytes)),
            Value::List(_) => bail!("`{key}` is a list, which no fixture has"),
        };
        header.extend([text(key.as_bytes()), kind.to_le_bytes().into(), bytes].concat());
    }
    let mut offset = 0;
    for Tensor { info, bytes } in tensors {
        header.extend(text(info.name.as_bytes()));
        header.extend((info.shape.len() as u32).to_le_bytes());
        header.extend(info.shape.iter().flat_map(|size| size.to_le_bytes()));
        header.extend(info.element.0.to_le_bytes());
        header.extend((offset as u64).to_le_bytes());
        offset += bytes.len().next_multiple_of(ALIGNMENT);
    }
    files::replace(path, |writer| {
        for part in [&header].into_iter().chain(tensors.iter().map(|tensor| &tensor.bytes)) {
            writer.write_all(part)?;
            writer.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()])?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_reads_back_and_no_part_of_one_does() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.gguf");
        let info = TensorInfo { name: "norm".into(), element: Element::F16, shape: vec![3] };
        let metadata = [("name".into(), "llama".into()), ("layers".into(), 2.into())];
        write(&path, &metadata, &[Tensor { info, bytes: vec![0; 6] }]).unwrap();
        let header = Header::read(&path).unwrap();
        assert_eq!((header.text("name"), header.count("layers")), (Some("llama"), Some(2)));
        assert_eq!((header.tensors[0].element, &*header.tensors[0].shape), (Element::F16, &[3][..]));

        let whole = std::fs::read(&path).unwrap();
        for length in 0..whole.len() - 2 * ALIGNMENT {
            std::fs::write(&path, &whole[..length]).unwrap();
            assert!(format!("{:#}", Header::read(&path).err().unwrap()).contains("cut short"));
        }
    }
}
