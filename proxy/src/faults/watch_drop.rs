//! `watchDrop`: events that never arrive.

use brownout_profiles::faults::{EventType, WatchDrop};

pub(crate) fn takes(options: &WatchDrop, event_type: &str) -> bool {
    let event_type = match event_type {
        "ADDED" => EventType::Added,
        "MODIFIED" => EventType::Modified,
        "DELETED" => EventType::Deleted,
        "BOOKMARK" => EventType::Bookmark,
        _ => return false,
    };
    // Without its bookmark a WatchList never syncs, which is a different fault from missing an event.
    options
        .types
        .as_ref()
        .map_or(event_type != EventType::Bookmark, |types| types.contains(&event_type))
}
