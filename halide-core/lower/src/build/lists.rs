//! Fills a returned list, whose length is known only once its tests have been counted.
//!
//! The stage of a list gives its length in its pure definition, and each item with its place in an
//! update: see [`OutputForm::List`](halide_ir::OutputForm::List). So its code is:
//!
//! ```text
//! allocate length[1]
//!     length[0] = …                                   the pure definition
//!     check length[0] <= the limit
//!     allocate items[length[0]]
//!         parallel for y, for x: items[place] = …     the updates
//!         deliver items to the caller's list
//! ```
//!
//! The caller's list is touched only at the end and on one thread, so a failure before that leaves
//! it as it was, and the runtime alone knows whether it is a `Vec` or C's.

use super::Builder;
use crate::flatten::{Flat, FlatDimension, allocate, evaluate_now};
use halide_analysis::regions::Region;
use halide_ir::{
    Argument, Block, Buffer, Delivery, ErrorCode, Expr, Memory, Output, Scalar, StageId, Stmt,
    StoreMode,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::limits::LIST_ITEMS;

/// Where the values of one definition of a list's stage are written.
pub struct Destination {
    pub stage: StageId,
    /// The scalars in an item. The component after them is the length, or the item's place.
    components: usize,
    target: Target,
}

enum Target {
    Length(Buffer),
    Items(Flat),
}

impl Destination {
    pub fn write(&self, values: &[Expr]) -> Block {
        let (item, number) = (&values[..self.components], values[self.components]);
        match &self.target {
            &Target::Length(cell) => vec![Stmt::store(cell, Expr::index(0), number)],
            Target::Items(flat) => {
                flat.store(&[number.cast(Scalar::Index)], item, StoreMode::Plain)
            }
        }
    }
}

impl Builder<'_> {
    pub(super) fn fill_list(&mut self, output: &Output, needed: &Region) -> Result<Block> {
        let (pipeline, name) = (&self.plan.pipeline, &output.buffer.name);
        let cell = Buffer::fresh(&format!("{name}.length"), Scalar::U64);
        let mut block = self.list_definition(output, 0, needed, Target::Length(cell))?;
        let length = evaluate_now(Expr::load(cell, Expr::index(0)), &mut block);
        block.push(Stmt::Check {
            condition: length.le(LIST_ITEMS),
            code: ErrorCode::Overflow,
            message: vec![
                format!("{}: the list `{name}` would have ", pipeline.name).into(),
                length.into(),
                format!(" items, and the most is {LIST_ITEMS}").into(),
            ],
        });

        let items = Buffer::fresh(name, output.buffer.scalar);
        let components = output.buffer.components;
        let stride = Expr::index(components as i64);
        let dims = vec![FlatDimension::new(Expr::index(0), stride)];
        let flat = Flat::adjacent(items, components, dims);
        let mut filling = Block::new();
        for definition in 1..=pipeline.stage(output.stage).updates.len() {
            let target = Target::Items(flat.clone());
            filling.extend(self.list_definition(output, definition, needed, target)?);
        }
        let is_this = |argument: &Argument| matches!(*argument, Argument::Output(place) if pipeline.outputs[place].stage == output.stage);
        let argument = pipeline.arguments.iter().position(is_this);
        let scalars = length.cast(Scalar::Index) * stride;
        filling.push(Stmt::Deliver(Delivery {
            argument: argument.expect("every output is an argument"),
            items,
            scalars,
        }));
        block.extend(allocate(&[items], &[scalars], Memory::Heap, filling));
        let one = [Expr::index(1)];
        Ok(allocate(&[cell], &one, Memory::Register, block))
    }

    fn list_definition(
        &mut self,
        output: &Output,
        definition: usize,
        needed: &Region,
        target: Target,
    ) -> Result<Block> {
        let stage = output.stage;
        self.list = Some(Destination {
            stage,
            components: output.buffer.components,
            target,
        });
        let nest = &self.plan.of(stage).nests[definition];
        let code = self.definition(stage, definition, nest, needed, 0);
        self.list = None;
        code
    }
}
