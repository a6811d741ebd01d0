//! Tests of learning, planning, judging and merging, on journals of the controller-runtime subject.
