//! What every C API needs.

use std::ffi::{CStr, c_char};

/// # Safety
/// `text` is null or ends in a zero byte.
pub unsafe fn read_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}
