//! A graph in the page, with the cache left there.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::page::Page;
use super::protocol::{Command, Dimensions, Options, Ran};
use super::{Api, Web};
use crate::model::CacheTensor;
use crate::model::onnx::{self, Tensor, ValueInfo};
use crate::provider::feed::{Reader, Session};
use crate::provider::profile;
use crate::terms::{Failure, FailureKind, Placement};

const GRAPH: &str = "model.onnx";

pub struct WebSession {
    web: &'static Web,
    page: Rc<RefCell<Page>>,
    options: Options,
    /// Each file of weights, as the graph names it and as the server does.
    data: Vec<(String, String)>,
    inputs: Vec<ValueInfo>,
    operators: BTreeMap<String, usize>,
    /// The shape of each input that is held.
    shapes: HashMap<String, Vec<usize>>,
    /// What the page's session was created for, once there is one.
    fixed: Option<Dimensions>,
    placement: Option<Placement>,
}

impl WebSession {
    pub fn open(
        web: &'static Web,
        page: Rc<RefCell<Page>>,
        graph: &Path,
        data_files: &BTreeSet<PathBuf>,
        options: Options,
    ) -> Result<Self> {
        let served = || data_files.iter().enumerate().map(|(index, file)| (format!("weights-{index}"), file));
        let weights = served().map(|(name, file)| (name, graph.with_file_name(file)));
        page.borrow().offer(weights.chain([(GRAPH.into(), graph.into())]));
        page.borrow_mut().ask::<()>(&Command::Close)?;

        let model = onnx::read(graph)?;
        let operators = model.graph.operators();
        let data = served().map(|(name, file)| (file.to_string_lossy().into(), name)).collect();
        let (inputs, shapes) = (model.graph.input, HashMap::new());
        let mut session = Self { web, page, options, data, inputs, operators, shapes, fixed: None, placement: None };
        if !session.needs_fixed_shapes() {
            session.create(Dimensions::new())?;
        }
        Ok(session)
    }

    /// WebNN takes only nodes whose shapes are known, so it gets a session for each shape of the inputs.
    fn needs_fixed_shapes(&self) -> bool {
        self.web.api == Api::WebNn
    }

    fn create(&mut self, dimensions: Dimensions) -> Result<()> {
        if self.fixed.as_ref() != Some(&dimensions) {
            let open = Command::Open {
                graph: GRAPH,
                data: self.data.clone(),
                options: &self.options,
                dimensions: &dimensions,
            };
            self.page.borrow_mut().ask::<()>(&open)?;
            self.fixed = Some(dimensions);
        }
        Ok(())
    }

    fn dimensions(&self, feeds: &[(&str, &Tensor)]) -> Dimensions {
        let symbols = self.inputs.iter().filter_map(|input| {
            let fed = feeds.iter().find(|(name, _)| *name == input.name).map(|(_, tensor)| &tensor.shape);
            let dims = input.tensor()?.shape.as_ref()?.dim.iter().zip(fed.or(self.shapes.get(&input.name))?);
            Some(dims.filter_map(|(dim, size)| Some((dim.param.clone()?, *size))))
        });
        symbols.flatten().collect()
    }
}

impl Session for WebSession {
    fn can_share(&self) -> bool {
        self.web.shares_buffer
    }

    fn hold(&mut self, input: &str, tensor: &Tensor, shared: bool) -> Result<()> {
        self.page.borrow_mut().exchange::<()>(&Command::Hold { shared }, &[(input, tensor)])?;
        self.shapes.insert(input.into(), tensor.shape.clone());
        Ok(())
    }

    fn held(&mut self, input: &str) -> Result<Tensor<'static>> {
        let ((), mut tensors) = self.page.borrow_mut().exchange(&Command::Held { input }, &[])?;
        Ok(tensors.pop().context("nothing is held for that input")?.1)
    }

    fn run(
        &mut self,
        feeds: &[(&str, Tensor)],
        cache: &[CacheTensor],
        outputs: &[&str],
        read: &mut Reader,
    ) -> Result<()> {
        let feeds: Vec<_> = feeds.iter().map(|(name, tensor)| (*name, tensor)).collect();
        if self.needs_fixed_shapes() {
            // Given fixed shapes, GroupQueryAttention wants a past as long as its present.
            let new_tokens = feeds.first().and_then(|(_, tokens)| tokens.shape.last().copied()).unwrap_or(0);
            if self.operators.contains_key("GroupQueryAttention") {
                for CacheTensor { past, .. } in cache {
                    let longer = with_spare_slots(&self.held(&past.name)?, new_tokens);
                    self.hold(&past.name, &longer, false)?;
                }
            }
            self.create(self.dimensions(&feeds))?;
        }
        let cache = cache.iter().map(|tensor| (&*tensor.past.name, &*tensor.present)).collect();
        let (ran, tensors) = self.page.borrow_mut().exchange::<Ran>(&Command::Run { cache, outputs }, &feeds)?;
        self.shapes = ran.shapes;
        if let Some(profile) = ran.profile {
            let step = profile::placement(&profile, self.web.ort_name, &self.operators)?;
            profile::merge(self.placement.get_or_insert_with(|| step.clone()), step);
        }
        for name in outputs {
            let missing = || Failure::new(FailureKind::MissingOutput, format!("`{name}` did not come back"));
            read(name, &tensors.iter().find(|(returned, _)| returned == name).ok_or_else(missing)?.1)?;
        }
        Ok(())
    }

    fn placement(&mut self) -> Result<Placement> {
        self.placement.clone().context("the runtime wrote no profile")
    }
}

/// `[batch, heads, tokens, head_size]` with `spare` more tokens, all zero.
fn with_spare_slots(past: &Tensor, spare: usize) -> Tensor<'static> {
    let slot = past.shape[3] * past.element.bits() / 8;
    let (used, zeros) = (past.shape[2] * slot, vec![0u8; spare * slot]);
    let heads = (0..past.shape[0] * past.shape[1]).flat_map(|head| [&past.bytes[head * used..][..used], &zeros]);
    let shape = [past.shape[0], past.shape[1], past.shape[2] + spare, past.shape[3]];
    Tensor::new(past.element, &shape, &heads.collect::<Vec<_>>().concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::onnx::Element;

    #[test]
    fn spare_slots_follow_each_head() {
        let cache = |tokens, values: &[f32]| Tensor::floats(Element::F16, &[1, 2, tokens, 1], values);
        assert_eq!(with_spare_slots(&cache(1, &[1.0, 2.0]), 1), cache(2, &[1.0, 0.0, 2.0, 0.0]));
        assert_eq!(with_spare_slots(&cache(0, &[]), 1), cache(1, &[0.0, 0.0]));
    }
}
