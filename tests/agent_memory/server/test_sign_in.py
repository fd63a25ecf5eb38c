def test_a_link_signs_in_once(site):
    link, second = site.link(), site.visitor()
    assert site.stranger.get("/").status_code == 401
    assert site.stranger.post("/sign-in", data={"token": link}).status_code == 303
    assert site.stranger.get("/").status_code == 200
    assert second.post("/sign-in", data={"token": link}).status_code == 401
    assert second.get("/").status_code == 401


def test_signing_out_ends_the_cookie_on_the_server(site):
    copy = site.visitor(cookies=dict(site.browser.cookies))
    assert copy.get("/").status_code == 200
    assert site.post("/sign-out").status_code == 303
    assert copy.get("/").status_code == 401
