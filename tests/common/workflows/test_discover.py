import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

import sdrn
from common.datasets.visits import read_visits
from tests.support.dicom_files import write_dicom_visit

PATTERN = "{patient}/{date}/{laterality}_{field}"


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export").mkdir()
    return tmp_path / "export"


def write_images(directory, *names):
    rng = np.random.default_rng(0)
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(directory / name)


def discover_columns(export, *columns, **options):
    rows = sdrn.discover(export, export / "visits.csv", overwrite=True, **options)
    return [tuple(row[name] for name in columns) for row in rows]


def get_reasons(caplog):
    return dict(message.split(": ", 1) for message in caplog.messages)


def test_dicom_headers_give_the_table_without_name_or_birth_date(cli, export):
    write_dicom_visit(export / "a/IM1", PixelSpacing=[0.004, 0.009])
    write_dicom_visit(
        export / "b.dcm",
        PatientID="Å1",
        ImageLaterality=None,
        Laterality="L",
        AcquisitionDateTime=None,
        PixelSpacing=[0.01, 0.01],
        SOPClassUID=uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    )
    result = cli("discover", export, "-o", export.parent / "visits.csv")
    assert (result.exit_code, result.stderr) == (0, "")
    assert (export.parent / "visits.csv").read_text(encoding="utf-8").splitlines() == [
        "patient,laterality,eye,image,date,modality,mm_per_px",
        "007,R,007 R,export/a/IM1,2024-01-31,OP,0.006",
        "Å1,L,Å1 L,export/b.dcm,2024-01-30,OP,",
    ]
    assert "already exists" in cli("discover", export, "-o", export.parent / "visits.csv").stderr


def test_every_other_file_is_named_with_its_reason(export, caplog):
    write_dicom_visit(export / "good")
    write_dicom_visit(export / "both", ImageLaterality="B")
    write_dicom_visit(export / "conflict", Laterality="L")
    write_dicom_visit(export / "undated", AcquisitionDateTime=None, StudyDate=None)
    write_dicom_visit(export / "volume", NumberOfFrames=49)
    write_images(export, "photo.png")
    shutil.copy(export / "good", export / "good copy")
    (export / "short").write_bytes((export / "good").read_bytes()[:400])
    (export / "notes.txt").write_text("text")
    (export / "loop").symlink_to(export)
    os.mkfifo(export / "pipe")
    assert discover_columns(export, "image") == [("good",)]
    expected_reasons = {
        "both": "no valid laterality",
        "conflict": "both R and L",
        "undated": "no valid date",
        "volume": "49 frames",
        "photo.png": "needs --pattern",
        "good copy": "a duplicate of good",
        "short": "cut short",
        "notes.txt": "not an image",
        "loop/": "the same directory",
        "pipe": "a pipe",
    }
    reasons = get_reasons(caplog)
    for path, expected in expected_reasons.items():
        assert expected in reasons[path]


@pytest.mark.parametrize("output", ["export/v.csv", "v.tsv", "new/deep/v.csv", "link/v.csv"])
def test_table_round_trips_from_any_location(export, tmp_path, output):
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    patients = ["-12", "-a,b", "007", "7", "=1+1", "@é"]
    write_images(export, *(f"{patient}/2024-01-31/OD_macula.png" for patient in patients))
    sdrn.discover(export, tmp_path / output, pattern=PATTERN)
    visits = [visit for (visit,) in read_visits(tmp_path / output)[1]]
    assert [visit.get_cell("patient") for visit in visits] == patients
    assert [visit.eye for visit in visits] == [f"{patient} R" for patient in patients]
    assert [visit.path.resolve().parents[1] for visit in visits] == [export / p for p in patients]
    assert "\n=" not in (tmp_path / output).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        (PATTERN, "1/20240131/Right_a_b.JPG", ("1 R", "2024-01-31")),
        ("{patient}_{date}_{laterality}", "SEG_01_2024_01_31_os.png", ("SEG_01 L", "2024-01-31")),
        ("**/{patient}{laterality} {date}*.png", "a/b/12L 31Jan2024 x.png", ("12 L", "2024-01-31")),
        ("{patient}/{laterality}/{date}", "1/left/31.01.2024.png", ("1 L", "2024-01-31")),
        ("{date:%m/%d/%Y}/{patient}-{laterality}", "01/02/2024/1-R.tif", ("1 R", "2024-01-02")),
        (
            "{laterality}\\{patient}_{laterality}_{date}",
            "right/1_OD_2024.png",
            ("1 R", "2024-01-01"),
        ),
    ],
)
def test_pattern_reads_labels_from_path(export, pattern, name, expected):
    write_images(export, name)
    assert discover_columns(export, "eye", "date", pattern=pattern) == [expected]


def test_ambiguous_dates_are_refused_until_another_path_settles_the_order(export):
    write_images(export, "1/01-02-2024/OD_a.png")
    with pytest.raises(sdrn.InputError, match=r"^1/01-02-2024/OD_a.png: .*can't be told apart"):
        discover_columns(export, pattern=PATTERN)
    assert not (export / "visits.csv").exists()
    write_images(export, "2/13-02-2024/OD_a.jpg")
    assert discover_columns(export, "date", pattern=PATTERN) == [("2024-02-01",), ("2024-02-13",)]


def test_masks_are_not_listed_as_images(export, caplog):
    names = ("OD_a.jpg", "OD_a_GA.PNG", "OS_a.jpg", "OS_gone_ga.png", "OS_a_mask.png")
    write_images(export, *(f"1/2024/{name}" for name in names))
    assert discover_columns(
        export, "field", "mask", pattern=PATTERN, mask_pattern="{stem}_ga.png"
    ) == [
        ("a", ""),
        ("a", "1/2024/OD_a_GA.PNG"),
    ]
    assert "mask of no image" in get_reasons(caplog)["1/2024/OS_gone_ga.png"]
    assert "named like a mask" in get_reasons(caplog)["1/2024/OS_a_mask.png"]


def test_mask_outside_the_directory_is_found_for_dicom_named_by_uid(export):
    write_dicom_visit(export / "1.2.840.5")
    write_images(export.parent, "masks/1.2.840.5.png")
    assert discover_columns(export, "mask", mask_pattern="../masks/{stem}.png") == [
        ("../masks/1.2.840.5.png",)
    ]


def test_contradictions_are_named(export, caplog):
    for name in ("1/2020/OD_a.png", "1/2021/OD_a.png", "2/2020/OD_a.png", "3/2020/OD_a.png"):
        write_images(export, name)  # Each call writes the same pixels.
    write_dicom_visit(export / "007/2024-01-31/OS_a.dcm")
    assert discover_columns(export, "eye", pattern=PATTERN) == [("007 R",), ("2 R",), ("3 R",)]
    reasons = get_reasons(caplog)
    assert "1/2021/OD_a.png, with another date" in reasons["1/2020/OD_a.png"]
    assert "the same content as 2/2020/OD_a.png" in reasons["3/2020/OD_a.png"]
    assert "the path has 'OS' as laterality" in reasons["007/2024-01-31/OS_a.dcm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no visit was found"),
        ({"pattern": "{patient}/{side}"}, "unknown placeholder {side}"),
        ({"pattern": "{patient"}, "is invalid"),
        ({"pattern": "{date:%d-%m}"}, "expected a date format"),
        ({"mask_pattern": "*.png"}, "one path relative to the image"),
    ],
)
def test_invalid_arguments_raise_input_error(export, options, message):
    with pytest.raises(sdrn.InputError, match=message):
        discover_columns(export, **options)
