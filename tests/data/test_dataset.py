from woodlot.data.dataset import Dataset


def test_a_column_that_is_named_as_the_weight_is_no_feature():
    table = {"x": [3, 1, 2, 5], "w": [1, 9, 1, 8], "y": [0, 1, 0, 1]}

    dataset = Dataset.read(table, "y", None, None, "w")

    assert dataset.table.columns == dataset.schema.names == ["x"]
    assert dataset.weights.tolist() == table["w"]
