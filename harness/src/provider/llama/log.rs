//! llama.cpp says why a call failed only in its log.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::anyhow;

use super::api::{Handle, Text};
use crate::provider::foreign::read_text;

const WARNING: i32 = 3;
const ERROR: i32 = 4;
/// The first errors name the cause, and the later ones only its consequences.
const KEPT: usize = 3;

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn errors() -> MutexGuard<'static, Vec<String>> {
    ERRORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Passes warnings and errors on to the worker's log. The rest would crowd them out of it.
pub extern "C" fn receive(level: i32, text: Text, _: Handle) {
    if level == WARNING || level == ERROR {
        // SAFETY: ggml passes a C string.
        let text = unsafe { read_text(text) };
        eprint!("{text}");
        let mut errors = errors();
        if level == ERROR && errors.len() < KEPT {
            errors.push(text.trim().into());
        }
    }
}

/// Makes a call. If `failure` then describes one, that is an error with the causes that the call logged.
pub fn checked<T>(call: impl FnOnce() -> T, failure: impl FnOnce(&T) -> Option<String>) -> anyhow::Result<T> {
    errors().clear();
    let result = call();
    match failure(&result) {
        None => Ok(result),
        Some(failure) => Err(anyhow!([vec![failure], std::mem::take(&mut errors())].concat().join("; "))),
    }
}

/// `checked`, for a function that fails by returning null.
pub fn created(function: &str, call: impl FnOnce() -> Handle) -> anyhow::Result<Handle> {
    checked(call, |handle| handle.is_null().then(|| format!("{function} returned null")))
}
