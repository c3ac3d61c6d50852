//! The members of a group that are *near* its anchor. No two tiles read the same point of one, so it
//! can be computed among the tiles, and stay in the nearest cache, with nothing computed twice.

use super::Design;
use super::coords::{AxisSet, Coord, members as axes_of};
use super::groups::Group;
use super::tiles::Tile;
use super::work::Def;
use halide_ir::{Map, Set, Source, StageId};

pub fn members(design: &Design, group: &Group, tile: &Tile) -> Set<StageId> {
    let work = design.model.work(group.anchor);
    if !work.ranges.is_empty() {
        return Set::default();
    }
    let outer = work
        .domains
        .iter()
        .filter(|it| tile.span(it.id) < it.extent);
    // For each definition that runs among the tiles, the axes that tell one tile from another.
    let mut tied = Map::default();
    tied.insert(group.anchor, outer.fold(0, |all, it| all | 1 << it.id));
    let mut near = Set::default();
    // Readers come first.
    for stage in group.members.iter().map(|it| it.stage) {
        if let Some(dims) = tied_dims(design, stage, &tied) {
            tied.extend(design.model.defs(stage).map(|def| (def, dims)));
            near.insert(stage);
        }
    }
    near
}

/// The dimensions of a stage that are its readers' tied axes, if it has one for each.
fn tied_dims(design: &Design, stage: StageId, tied: &Map<Def, AxisSet>) -> Option<AxisSet> {
    let mut dims = 0;
    for each in &design.storage.uses[&Source::Stage(stage)] {
        let reaches = design.storage.reaches.get(&each.host)?.iter();
        for reach in reaches.filter(|it| it.source == Source::Stage(stage)) {
            for axis in axes_of(*tied.get(&each.host)?) {
                let is_axis = |it: &Coord| it.key() == Coord::along(axis).key();
                dims |= 1 << reach.coords.iter().position(is_axis)?;
            }
        }
    }
    // An update that scatters along a dimension needs the whole of it.
    let is_free = |def| axes_of(dims).all(|dim| design.model.work(def).axis(dim).is_some());
    design.model.defs(stage).all(is_free).then_some(dims)
}
