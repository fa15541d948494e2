import json

import pytest

from common.report.result_record import ResultRecord, ResumeMetadata


@pytest.mark.parametrize(
    ("record", "expected_json"),
    [
        (ResultRecord("error", "no file"), '{"status": "error", "reason": "no file"}'),
        (
            ResultRecord("refused", "no match", {"matches": 3}, forced=True),
            '{"status": "refused", "reason": "no match", "matches": 3, "forced": true}',
        ),
        (
            ResultRecord(
                "registered",
                metrics={"matches": 90},
                via="b.png",
                resume=ResumeMetadata("abc", False, ["result.json"]),
            ),
            '{"status": "registered", "reason": null, "matches": 90, "via": "b.png", '
            '"resume": {"key": "abc", "images": false, "files": ["result.json"]}}',
        ),
    ],
)
def test_record_round_trips_with_stored_keys_in_order(record, expected_json):
    assert json.dumps(record.to_dict()) == expected_json
    assert ResultRecord.from_dict(json.loads(expected_json)) == record


@pytest.mark.parametrize("content", [None, [], "resume", {}, {"status": "error", "resume": 1}])
def test_malformed_record_raises_lookup_or_type_error(content):
    with pytest.raises((LookupError, TypeError)):
        ResultRecord.from_dict(content)
