//! The sources that might gain from a copy. The search chooses whether it is made, where, and in
//! which layout.

use super::coords::INNER_LOOPS;
use super::work::{Access, Work};
use super::{Model, Node, Role};
use halide_ir::Source;

/// A reduction that reads each point this often may gain from a packed copy.
const REUSE: f64 = 16.0;

/// Adds a node for each such copy, and makes the source's readers read that.
pub fn offer(model: &mut Model) {
    for id in 0..model.nodes.len() {
        let Some(source) = model.nodes[id].source.filter(|&it| may_gain(model, id, it)) else {
            continue;
        };
        let (copy, own) = (model.nodes.len(), model.nodes[id].clone());
        let reads = model.works.iter_mut().flat_map(|it| &mut it.reads);
        reads
            .filter(|it| it.node == id)
            .for_each(|it| it.node = copy);
        model.works.push(Work::copying(
            copy,
            source,
            id,
            &own.whole,
            own.scalar_bytes,
        ));
        model.nodes.push(Node {
            is_copy: true,
            role: Role::Free,
            may_inline: true,
            may_join: !own.reach.is_displaced,
            is_argument: false,
            interleaved: None,
            stride: 1.0,
            dense_dims: Vec::new(),
            defs: model.works.len() - 1..model.works.len(),
            ..own
        });
        let at = model.order.iter().position(|&it| it == id);
        model.order.insert(at.unwrap_or(model.order.len()), copy);
    }
    model.link();
}

fn may_gain(model: &Model, id: usize, source: Source) -> bool {
    let node = &model.nodes[id];
    let is_input = match source {
        Source::Input(input) => {
            let mut outputs = model.plan.pipeline.outputs.iter();
            if outputs.any(|it| it.in_place_of == Some(input)) {
                return false;
            }
            true
        }
        Source::Stage(_) if node.may_join && node.step.is_none() => false,
        _ => return false,
    };
    let is_ours = |&reader: &usize| matches!(model.nodes[reader].role, Role::Free | Role::Root);
    let mut works = node
        .readers
        .iter()
        .flat_map(|&it| &model.works[model.nodes[it].defs.clone()]);
    let gains = |work: &Work| {
        work.reads.iter().filter(|it| it.node == id).any(|read| {
            is_input && is_panel(node, work, read)
                || !model.machine.is_gpu
                    && (is_input && is_table(model, node, read) || is_resampled(work, read))
        })
    };
    let may_be_unread = node.is_guarded || model.is_wary && node.reach.is_sparse;
    !(node.whole.is_empty() || may_be_unread)
        && node.readers.iter().all(is_ours)
        && works.any(gains)
}

/// Whether data indexes something that would fit in registers, if its size were a constant.
fn is_table(model: &Model, node: &Node, read: &Access) -> bool {
    let tables = model.machine.description.instructions.tables;
    matches!(read.coords[..], [index] if index.wild != 0)
        && node.total_bytes() <= tables.most_bytes(node.scalar_bytes).into()
}

/// Whether a reduction reads the same points over and over.
fn is_panel(node: &Node, work: &Work, read: &Access) -> bool {
    work.is_reduction()
        && work.iterations >= REUSE * node.points
        && read.coords.len() > 1
        && read.coords.iter().any(|it| it.moves & INNER_LOOPS != 0)
        && read.coords.iter().all(|it| it.wild == 0 && !it.is_clamped)
}

/// Whether a reduction gathers here, and would not if it and its source were both transposed.
fn is_resampled(work: &Work, read: &Access) -> bool {
    let Some(dense) = read.coords.iter().find(|it| it.moves != 0) else {
        return false;
    };
    let mut turned = work
        .long_domains()
        .filter(|axis| !dense.moves_with(axis.id));
    work.is_reduction()
        && dense.wild != 0
        && turned.any(|axis| read.coords.iter().any(|it| it.follows(axis.id)))
}
