//! Watches the graph through the scheduler's callback: proof of what ran where, and of the options read.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::api::{Api, Handle};
use super::params::ContextChoices;
use super::rounding::Simulation;
use super::tensor::{RawTensor, Tensor};
use crate::model::gguf::Element;
use crate::terms::{Failure, FailureKind, Placement};

/// These only describe memory.
const VIEWS: [&str; 5] = ["NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"];
const FLASH_ATTENTION: &str = "FLASH_ATTN_EXT";

pub struct Observer {
    api: &'static Api,
    /// The type of the device's memory. On the CPU, where no other device is given, every node is the provider's.
    memory: Option<Handle>,
    simulation: Option<Simulation>,
    /// Each node once, however many times its graph ran: operator, name, and whether on the provider.
    nodes: BTreeSet<(String, String, bool)>,
    cache: Option<Element>,
}

impl Observer {
    pub fn new(api: &'static Api, memory: Option<Handle>, simulation: Option<Simulation>) -> Self {
        Self { api, memory, simulation, nodes: BTreeSet::new(), cache: None }
    }

    /// The scheduler asks before each node whether its result is wanted, and if so calls again once it is computed.
    /// Outside a simulation none is, so the backend gets its graphs whole and fuses as it always does.
    pub extern "C" fn callback(node: *const RawTensor, asking: bool, observer: Handle) -> bool {
        // SAFETY: the context was created with the address of a `RefCell<Observer>` that outlives it,
        // and calls back on the thread that called `llama_decode`.
        let mut observer = unsafe { &*observer.cast::<RefCell<Self>>() }.borrow_mut();
        // SAFETY: the scheduler has allocated the graph, and waits for this call.
        let node = unsafe { Tensor::new(observer.api, node) };
        if asking {
            observer.note(node);
        }
        let Some(simulation) = &mut observer.simulation else { return !asking };
        if asking {
            simulation.before(node)
        } else {
            simulation.after(node)
        }
        true
    }

    fn note(&mut self, node: Tensor) {
        // The first such node is a view of the cache. Later ones may be casts of it.
        if node.name().starts_with("cache_k_l") {
            self.cache.get_or_insert(node.element());
        }
        if node.len() > 0 && !VIEWS.contains(&node.operator()) {
            let on_provider = self.memory.is_none() || node.buffer_type() == self.memory;
            self.nodes.insert((node.operator().into(), node.name().into(), on_provider));
        }
    }

    pub fn forget(&mut self) {
        self.nodes.clear();
    }

    pub fn placement(&self) -> Placement {
        let mut placement = Placement::default();
        self.nodes.iter().for_each(|(operator, _, on_provider)| placement.add(operator, *on_provider));
        placement
    }

    /// No call reads these two back, and a pass with either ignored would be a pass of something else.
    pub fn confirm(&self, choices: &ContextChoices) -> Result<(), Failure> {
        let ignored = |message: String| Err(Failure::new(FailureKind::OptionIgnored, message));
        let flash_attention = self.nodes.iter().any(|(operator, ..)| operator == FLASH_ATTENTION);
        if flash_attention != choices.flash_attention {
            let ran = if flash_attention { "ran" } else { "did not run" };
            return ignored(format!("flash_attention is {}, but {FLASH_ATTENTION} {ran}", choices.flash_attention));
        }
        match self.cache.filter(|cache| *cache != choices.cache_element()) {
            Some(Element(cache)) => {
                ignored(format!("kv_type is {}, but the cache has ggml's type {cache}", choices.cache))
            }
            None => Ok(()),
        }
    }
}
