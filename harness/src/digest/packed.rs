//! A list of plain records as one JSON string: base64 of their little-endian bytes and a CRC-32.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const _: () = assert!(cfg!(target_endian = "little"), "snapshots and tensors are little-endian");

#[derive(Clone, Debug, PartialEq)]
pub struct Packed<T>(pub Vec<T>);

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Packed<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> std::ops::Deref for Packed<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Pod> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: &[u8] = bytemuck::cast_slice(&self.0);
        serializer.serialize_str(&BASE64_STANDARD.encode([bytes, &crc32fast::hash(bytes).to_le_bytes()].concat()))
    }
}

impl<'de, T: Pod> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(&*Cow::<str>::deserialize(deserializer)?).map_err(D::Error::custom)?;
        match bytes.split_last_chunk() {
            Some((bytes, sum)) if crc32fast::hash(bytes).to_le_bytes() == *sum && bytes.len() % size_of::<T>() == 0 => {
                Ok(Self(bytemuck::pod_collect_to_vec(bytes)))
            }
            _ => Err(D::Error::custom("a digest does not match its checksum")),
        }
    }
}
