import pytest

from clawmini.config.schema import Web
from clawmini.core.errors import Refused
from clawmini.service import web_address


@pytest.mark.parametrize("port", ["65536", "000000999999", "-1", "http"])
def test_a_variable_that_is_no_port_is_refused(monkeypatch, port):
    monkeypatch.setenv(web_address.PORT_VARIABLE, port)
    with pytest.raises(Refused, match="no port"):
        web_address.wanted(Web())
