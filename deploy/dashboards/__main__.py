from deploy.dashboards import rendered

for path, text in rendered().items():
    path.write_text(text, "utf-8")
