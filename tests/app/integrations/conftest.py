import pytest

from tests.app.integrations.mlflow_server import Registry, mlflow_server


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with mlflow_server(folder, "--app-name", "basic-auth", "--enable-workspaces") as url:
        yield Registry(url, folder)
